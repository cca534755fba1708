"""The adapters of payment providers, a folder each, behind the interface in `base`."""

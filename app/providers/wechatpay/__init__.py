"""WeChat Pay's API v3."""

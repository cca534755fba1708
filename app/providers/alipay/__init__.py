"""Alipay's gateway."""

"""What each vendor's tables look like: a file with its `FORMATS`, named in `vendor_formats.VENDORS`."""

"""The style and the HTML that all pages share."""

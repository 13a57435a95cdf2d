"""Markup, charts, controls and tables that the pages share."""

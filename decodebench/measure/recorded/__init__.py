"""Turns outputs made elsewhere, by `verify`'s caller or an application, into decodes for the judge."""

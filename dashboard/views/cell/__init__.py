"""The Cell page and its sections."""

from .page import show

__all__ = ["show"]

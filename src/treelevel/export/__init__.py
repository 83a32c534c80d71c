"""Models as standalone C libraries, with the interfaces that event generators call."""

from treelevel.export.library import Library, export_c

__all__ = ["Library", "export_c"]

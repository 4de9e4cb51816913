"""Label files and GSD tables, read into one record: ``Annotations``."""

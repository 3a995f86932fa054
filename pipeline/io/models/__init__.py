"""Model file formats, and conversions from and to other libraries."""

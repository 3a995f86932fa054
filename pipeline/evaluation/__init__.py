"""The definition of a study, and the conversion of its findings to table rows and aggregates."""

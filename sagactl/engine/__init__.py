"""Where runs are kept and driven: on a journal, or on Temporal."""

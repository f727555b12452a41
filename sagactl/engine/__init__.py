"""Where runs are kept and driven: on a journal, on Temporal or on Step Functions."""

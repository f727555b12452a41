"""The engines whose runs live on a service: Temporal and AWS Step Functions."""

"""Runs sagas as executions of AWS Step Functions."""

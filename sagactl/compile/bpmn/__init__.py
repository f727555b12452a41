"""Prints a saga as a Camunda 8 process."""

"""One attempt at one action. An action never retries and never raises."""

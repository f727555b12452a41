"""From a YAML file to a plan. Modules import heavy libraries only when they need them."""

"""Events, published to NATS JetStream."""

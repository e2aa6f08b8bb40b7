"""From images to view features: batching, device, precision and the cache."""

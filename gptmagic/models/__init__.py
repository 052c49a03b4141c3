"""From a request to a reply: endpoints, stream assembly, the cache and the embedded model."""

"""The language server. It lives with the compiler because it needs Targets and manifests."""

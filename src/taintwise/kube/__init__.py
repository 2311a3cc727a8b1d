"""The connection to an API server. It moves bytes and knows nothing of the model: callers decode with msgspec.

    async with Client(load_target(kubeconfig, context), qps=50, burst=100) as client:
        async for page in list_pages(client, PODS):
            ...

kubeconfig   `load_target`: which server, and as whom
client       `Client`: get, create, patch, update, delete, within the rate limit
listing      `list_pages`
watch        `Watcher`: list, then watch, for ever
discovery    `served_versions`, `served_resources`
eviction     `evict`
election     `Election`: one leader, on a Lease
resources    `Resource`; errors: `ApiError` and its kinds. Only these two modules are cheap to import.
"""

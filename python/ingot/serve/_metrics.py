"""What a server tells Prometheus. No label takes its value from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = [digit * 10.0**power for power in range(-4, 2) for digit in (1, 2.5, 5)]
_REQUESTS = [2**power for power in range(10)]


class Metrics:
    def __init__(self, model_name: str) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._name = model_name

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, ["model", *labels], "ingot", registry=registry)

        def histogram(name: str, meaning: str, buckets: list[float] | list[int]) -> Histogram:
            made = Histogram(name, meaning, ["model"], "ingot", registry=registry, buckets=buckets)
            return made.labels(model_name)

        self._requests = counter("requests", "Inference requests, by HTTP status", "status")
        self._loads = counter("loads", "Attempts to load the model's file", "result")
        self.request_seconds = histogram("request_seconds", "From headers to response", _SECONDS)
        self.queue_seconds = histogram("queue_seconds", "A request's wait for its run", _SECONDS)
        self.run_seconds = histogram("run_seconds", "One run of the model", _SECONDS)
        self.batch_requests = histogram("batch_requests", "The requests in one run", _REQUESTS)
        self.in_flight = Gauge(
            "requests_in_flight",
            "Arriving, waiting or running",
            ["model"],
            "ingot",
            registry=registry,
        ).labels(model_name)

    def count_request(self, status: int) -> None:
        self._requests.labels(self._name, status).inc()

    def count_load(self, succeeded: bool) -> None:
        self._loads.labels(self._name, "loaded" if succeeded else "failed").inc()

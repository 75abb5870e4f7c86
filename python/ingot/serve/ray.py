"""The server as a Ray Serve application. It needs `ingot-engine[serve,ray]`."""

from typing import TYPE_CHECKING, Any

from ray import serve

from .._errors import ArgumentError
from .._options import CompileOptions
from .._recipe import Source, make_recipe
from .._session import load
from ._application import Application, check_name
from ._model import Model
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Settings", "application"]


def application(
    model: Source,
    name: str,
    *,
    replicas: int = 1,
    cpus_per_replica: int = 1,
    settings: Settings | None = None,
    **options: "Unpack[CompileOptions]",
) -> Any:
    """What `ray.serve.run` takes. The ONNX model is compiled here, once.

    The compiled file is part of the deployment, so replicas need no compiler or shared folder, and
    can be started again after this program has ended.
    """
    check_name(name)
    if cpus_per_replica < 1:
        raise ArgumentError(f"cpus_per_replica is {cpus_per_replica}; give 1 or more")
    chosen = settings or Settings()
    compiled = make_recipe(model, options).compile()

    def start_replica() -> Application:
        replica = Application(name, chosen)
        replica.model = Model(load(compiled, threads=cpus_per_replica, compiled=True))
        replica.model.warm_up(None, chosen.timeout)
        return replica

    deployment = serve.deployment(
        serve.ingress(start_replica)(),
        name="ingot",
        num_replicas=replicas,
        ray_actor_options={"num_cpus": cpus_per_replica},
        max_ongoing_requests=chosen.max_requests,
        max_queued_requests=chosen.max_requests,
    )
    return deployment.bind()

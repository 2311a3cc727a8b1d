"""Reads a chart that no release installs."""

from taintwise.decode.objects.contents import ObjectSet
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import Location
from taintwise.model.text import join_words
from taintwise.model.unread import UnreadError
from taintwise.sources.helm.charts import Chart
from taintwise.sources.helm.template import HelmError
from taintwise.sources.helm.values import Values, values_file
from taintwise.sources.obstacles import Obstacle, with_default_location
from taintwise.sources.releases.rendered import Gather, add_facts_about_values, add_release_record, mark_uncertain
from taintwise.sources.releases.renderer import Renderer, Rendering


def read_chart(
    chart: Chart, given: Values | None, kube_version: str, renderer: Renderer, gather: Gather
) -> ObjectSet | None:
    """Render a chart with the given values or its defaults. A library chart gives None.

    An app of apps with no given values is rendered once for each file such as values-prod.yaml. Raise InputError if the
    chart is broken, and UnreadError if the chart lacks values or a dependency.
    """
    if chart.is_library:
        return None
    files = [] if given else chart.environment_files()
    if not files:
        rendering = renderer.render_chart(chart, given or Values(), kube_version)
        return _objects(chart, rendering, gather, is_given=given is not None)
    message = f"The app of apps {chart.folder} is rendered with each of {join_words(file.name for file in files)}."
    parts = [
        ObjectSet(
            assumptions=[
                Assumption(
                    AssumptionKind.CLUSTERS, f"{message} To choose one values file, set `values` under `clusters`."
                )
            ]
        )
    ]
    for file in files:
        try:
            rendering = renderer.render_chart(chart, Values(values_file(file, chart.boundary)), kube_version)
            parts.append(_objects(chart, rendering, gather) or ObjectSet())
        except UnreadError as error:
            parts.append(ObjectSet(unread=[error.unread]))
    return mark_uncertain(ObjectSet.joined(parts))


def _objects(chart: Chart, rendering: Rendering, gather: Gather, is_given: bool = False) -> ObjectSet | None:
    """Return the objects of a rendered chart, or raise the rendering's error.

    `is_given` says whether the user gave --values or --set. Without those, a valid chart that helm cannot render raises
    UnreadError, so that the report lists the chart as not checked and asks for values.
    """
    error = rendering.error
    if isinstance(error, HelmError) and not (error.is_broken or is_given):
        raise UnreadError(Obstacle.NEEDS_VALUES.unread(Location(error.file, error.line), error.stderr))
    if error:
        raise with_default_location(error, Location(chart.file, 1))
    contents = gather(rendering.documents)
    if rendering.left_out or rendering.unused or rendering.assumptions:
        return add_release_record(contents or ObjectSet(), rendering, EMPTY, is_rendered=True)
    if contents is not None:
        add_facts_about_values(contents, rendering)
    return contents

"""How long a job's screen takes to open in Chromium, with a million points beside a thousand."""

from functools import partial

from benchmarks.report import Table, in_turns, ratio, spread, verdict
from gpubatch.runner.monitoring.series import Metrics

NAMES = ("loss", "accuracy", "learning_rate", "grad_norm")
COUNTS = (1_000_000, 1000)
# Gives the milliseconds from the start of the navigation until the frame with every plot has been drawn.
WATCH_PLOTS = f"""window.drawn = new Promise((resolve) => {{
  const finish = () => setTimeout(() => resolve(performance.now()));
  const check = () => document.querySelectorAll("path.line").length === {len(NAMES)} && requestAnimationFrame(finish);
  new MutationObserver(check).observe(document, {{ childList: true, subtree: true }});
}})"""


def job_with(scene, count: int) -> str:
    """An ended job with that many points in each series, stored as the runner stores them."""
    job = scene.ran("train", work=600)
    values = [1 / (1 + step) + step % 7 / 99 for step in range(count)]
    with scene as world:
        started = world.record(job).started_at.timestamp()
        metrics = Metrics(print)
        metrics.add(dict.fromkeys(NAMES, values), started, started + 600)
        world.storage.place(world.stack.metrics(job), metrics.encode())
    return job


def opening_ms(page, link: str) -> float:
    page.goto("about:blank")
    page.goto(link, wait_until="commit")
    page.wait_for_selector("path.line", state="attached")
    return page.evaluate("window.drawn")


def measure(rounds: int) -> Table:
    """The page's own server and the API's real handlers answer, on a stack in memory."""
    from tests.ui.browser import chromium
    from tests.ui.scene import running_scene

    with running_scene() as scene, chromium() as browser:
        with scene as world:
            world.apply("train")
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.add_init_script(WATCH_PLOTS)
        links = {count: scene.link(f"/jobs/{job_with(scene, count)}") for count in COUNTS}
        openings = {count: partial(opening_ms, page, link) for count, link in links.items()}
        in_turns(1, openings)  # the first calls import the handlers
        long, short = in_turns(2 * rounds, openings).values()
    times = ratio(long, short)
    columns = ["A million points a series, ms", "A thousand, ms", "Ratio", "At most", "Target"]
    return Table(
        "A job's page", columns, [[spread(long), spread(short), f"{times:.2f}", 1.1, verdict(times <= 1.1)]]
    )

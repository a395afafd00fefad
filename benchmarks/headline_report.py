"""The tables and the plot of headline.py, from its saved results."""

from statistics import geometric_mean

from recorded import print_header, print_row

from boxtrail.words import plural

METRICS = "hota", "mota", "idf1"
FLUENT_FPS = 25
RIVAL_COLOUR, OWN_COLOUR = "#5f6b7a", "#d9480f"
# Labels that go below their points, clear of their neighbours. The others go above.
LABELS_BELOW = {"Ultralytics 640 px, ByteTrack", "Ultralytics 256 px, ByteTrack", "Boxtrail, INT8"}


def mean_fps(setup, videos):
    return geometric_mean(setup["fps"][video] for video in videos)


def print_tables(results):
    setups, rates, intel = results["setups"], results["frame_rates"], results["unlabelled"]
    clips = list(rates)
    print(f"\n{results['machine']}")
    print_header("people in the six clips", "runs on", "HOTA", "MOTA", "IDF1", "FPS, geometric mean")
    for label, setup in setups.items():
        scores = (f"{setup['scores']['combined'][key]:.1f}" for key in METRICS)
        print_row(label, ", ".join(setup["engines"]), *scores, round(mean_fps(setup, clips)))

    print_header("HOTA", *clips)
    for label, setup in setups.items():
        print_row(label, *(f"{setup['scores'][clip]['hota']:.1f}" for clip in clips))

    print_header("FPS", *clips, *intel, "timed on", "passes")
    for label, setup in setups.items():
        stretch = f"the first {setup['frames']} frames" if setup["frames"] else "all frames"
        print_row(label, *(round(setup["fps"][video]) for video in clips + intel), stretch, setup["passes"])

    fluent = [clip for clip in clips if rates[clip] >= FLUENT_FPS]
    others, with_intel = [clip for clip in clips if clip not in fluent], fluent + intel
    fluent_name = f"clips of {FLUENT_FPS} FPS or more"
    comparisons = {
        f"640 px, {fluent_name}": ("Ultralytics 640 px, ByteTrack", fluent),
        "640 px, the other clips": ("Ultralytics 640 px, ByteTrack", others),
        f"256 px, {fluent_name} and Intel videos": ("Ultralytics 256 px, ByteTrack", with_intel),
        "256 px with vid_stride=3, the same": ("Ultralytics 256 px, vid_stride=3", with_intel),
    }
    print_header("times as fast as Ultralytics' ByteTrack at", *comparisons)
    for label, setup in setups.items():
        if label.startswith("Boxtrail"):
            leads = (
                mean_fps(setup, videos) / mean_fps(setups[rival], videos)
                for rival, videos in comparisons.values()
            )
            print_row(label, *(f"{lead:.2f}x" for lead in leads))


def draw(results, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes, products = figure.subplots(), {}
    for label, setup in results["setups"].items():
        point = mean_fps(setup, results["frame_rates"]), setup["scores"]["combined"]["hota"]
        product, _, name = label.partition(" ")
        product, is_below = product.rstrip(","), label in LABELS_BELOW
        style = {"color": OWN_COLOUR} if product == "Boxtrail" else {"color": RIVAL_COLOUR}
        products[product] = axes.scatter(
            *point, s=70, marker="o" if product == "Boxtrail" else "s", zorder=3, **style
        )
        style |= {"textcoords": "offset points", "ha": "center", "va": "top" if is_below else "bottom"}
        axes.annotate(name.replace(", ", "\n"), point, (0, -8 if is_below else 7), **style)
    axes.set_xscale("log")
    axes.margins(0.12, 0.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="frames per second (log scale)", ylabel="HOTA (higher is better)")
    axes.set_title(f"YOLOv8n on six clips of people, on {plural(results['cores'], 'CPU core')}", loc="left")
    axes.grid(color="#e9ecef")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(products.values(), products, loc="lower left")
    figure.savefig(path, metadata={"Software": None})

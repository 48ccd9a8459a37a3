"""Named data sets, whichever the task."""

from fedcore.data import node_benchmarks, tu_benchmarks
from fedcore.data.forms import SiteData
from fedcore.settings import Settings

CATALOGUES = {"anomaly": tu_benchmarks, "nodes": node_benchmarks}


def count_sites(settings: Settings) -> int:
    """Return how many sites to simulate."""
    if settings.site_dirs:
        return len(settings.site_dirs)
    catalogue = CATALOGUES[settings.task]
    sites: int = settings.sites or catalogue.default_sites(settings.dataset)
    catalogue.check_sites(settings.dataset, sites)
    return sites


def load_site(settings: Settings, index: int, sites: int) -> tuple[str, SiteData]:
    """Return the name and the data of one of the sites that `settings.dataset` is dealt to."""
    name, seed, root = settings.dataset, settings.seed, settings.data_root
    CATALOGUES[settings.task].check_sites(name, sites)
    if settings.task == "anomaly":
        return tu_benchmarks.load_site(
            name,
            index,
            sites,
            seed=seed,
            root=root,
            normal_class=settings.normal_class,
            labelled_anomalies=settings.labelled_anomalies,
        )
    return node_benchmarks.load_site(
        name,
        index,
        sites,
        seed=seed,
        root=root,
        dirichlet_beta=settings.dirichlet_beta,
        partition=settings.partition,
    )

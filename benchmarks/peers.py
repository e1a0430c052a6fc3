"""Time each job against the fastest peer: python benchmarks/peers.py [SECTION ...]

The section "choices" stands for all those on choice models. They need xlogit, choicemodels, lcl-choice and remflow
from PyPI, here or in the site-packages folder that PEERS names, and release 0.1.0 in the folder that RELEASED names.
CHOICEMODELS_NET_DATA names the folder of reference data.
RSCRIPT names an Rscript with survival, lme4, glmmTMB and fixest.
networks.py names the variables that find the peers of the network models. ERGM and TERGM have ergm_peers.py.
"""

import sys
from importlib import import_module

import numpy as np
from measure import print_table

# Imported by name, because each timed process imports this file, and its memory must not count the others.
SECTIONS = {
    "peers_logs": ["section_4_1", "relational_events", "latent_classes"],
    "peers_tables": ["tables", "predicting"],
    "peers_scripts": ["table_script", "log_script", "quickstart"],
    "networks": ["p_models", "block_models"],
}


def row(comparison):
    ours, (name, peer) = comparison.ours, min(comparison.peers.items(), key=lambda item: item[1].seconds)
    agreement = comparison.agreement or f"{np.abs(ours.value - peer.value).max():.0e}"
    print({name: round(peer.seconds, 2) for name, peer in comparison.peers.items()}, file=sys.stderr)
    seconds = f"{ours.seconds:.3g}", name, f"{peer.seconds:.3g}", f"{peer.seconds / ours.seconds:,.1f}"
    return comparison.job, *seconds, f"{ours.peak_mb:,.0f} : {peer.peak_mb:,.0f}", agreement


if __name__ == "__main__":
    asked = sys.argv[1:]
    chosen = [
        getattr(import_module(module), name)
        for module, names in SECTIONS.items()
        for name in names
        if name in asked or not asked or ("choices" in asked and module.startswith("peers_"))
    ]
    header = ["Job", "Our seconds", "Fastest peer", "Its seconds", "Ratio", "MB, ours : its", "Difference"]
    print_table(header, (row(comparison) for section in chosen for comparison in section()))

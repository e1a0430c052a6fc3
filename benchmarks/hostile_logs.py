"""Logs and formulas made to hide the likelihood's mass from a sampler. Each function returns a model's arguments."""

import numpy as np
import pandas as pd

import choicemodels_net as cmn

N_NODES, N_EVENTS = 6_000, 6_000
SHAPES = {}


def shape(function):
    SHAPES[function.__name__.replace("_", " ")] = function
    return function


def people(rng, **columns):
    return pd.DataFrame({"node": range(N_NODES), "x": rng.normal(size=N_NODES), **columns})


def events_by(rng, nodes, utility, senders=None):
    """Draw each receiver by ``utility(sender, event's number)``, which has a value for every node."""
    senders = rng.integers(N_NODES, size=N_EVENTS) if senders is None else senders
    receivers = []
    for number, sender in enumerate(senders):
        with np.errstate(all="ignore"):
            utilities = utility(sender, number) + 0.3 * nodes["x"].to_numpy()
        utilities[sender] = -np.inf
        weights = np.cumsum(np.exp(utilities - utilities.max()))
        receivers.append(np.searchsorted(weights, rng.random() * weights[-1]))
    return pd.DataFrame({"sender": senders, "receiver": receivers, "time": range(N_EVENTS)})


def log_by(rng, nodes, utility, **event_columns):
    return cmn.EventLog(events_by(rng, nodes, utility).assign(**event_columns), nodes=nodes)


# The first half: shapes that were written while the self-check was designed.


@shape
def small_teams(rng):
    team = rng.permutation(N_NODES) // 5
    return "same(team)", log_by(rng, people(rng, team=team), lambda i, _: 7.0 * (team == team[i]))


@shape
def couples(rng):
    home = rng.permutation(N_NODES) // 2
    return "same(home)", log_by(rng, people(rng, home=home), lambda i, _: 10.0 * (home == home[i]))


@shape
def a_few_couples(rng):
    home = np.where(np.arange(N_NODES) < 100, np.arange(N_NODES) // 2, np.arange(N_NODES))
    return "same(home)", log_by(rng, people(rng, home=home), lambda i, _: 10.0 * (home == home[i]))


@shape
def distance_on_a_line(rng):
    km = rng.permutation(N_NODES).astype(float)
    return "np.log(absdiff(km))", log_by(rng, people(rng, km=km), lambda i, _: -1.2 * np.log(abs(km - km[i])))


@shape
def distance_on_a_map(rng):
    east, north = rng.random((2, N_NODES))
    log = log_by(
        rng,
        people(rng, east=east, north=north),
        lambda i, _: -2.2 * np.log(np.hypot(east - east[i], north - north[i])),
    )
    return "np.log(np.hypot(east - sender.east, north - sender.north))", log


@shape
def crossed_categories(rng):
    job, site = rng.integers(35, size=(2, N_NODES))
    log = log_by(rng, people(rng, job=job, site=site), lambda i, _: 7.0 * (job == job[i]) * (site == site[i]))
    return "same(job) * same(site)", log


@shape
def the_senders_boss(rng):
    number, boss = np.arange(N_NODES), rng.integers(N_NODES, size=N_NODES)
    log = log_by(rng, people(rng, number=number, boss=boss), lambda i, _: 8.0 * (number == boss[i]))
    return "I(number == sender.boss)", log


@shape
def complements(rng):
    size = rng.integers(1000, size=N_NODES)
    log = log_by(rng, people(rng, size=size), lambda i, _: 6.0 * (size + size[i] == 999))
    return "I(size + sender.size == 999)", log


@shape
def a_target_named_by_the_event(rng):
    shelf, wanted = rng.integers(1500, size=N_NODES), rng.integers(1500, size=N_EVENTS)
    log = log_by(rng, people(rng, shelf=shelf), lambda _, k: 7.0 * (shelf == wanted[k]), wanted=wanted)
    return "I(shelf == event.wanted)", log


@shape
def a_product_of_heavy_tails(rng):
    taste = rng.standard_t(4, N_NODES)
    return "taste:sender.taste", log_by(rng, people(rng, taste=taste), lambda i, _: 0.5 * taste * taste[i])


@shape
def an_outlier_that_nobody_chose(rng):
    taste = rng.normal(size=N_NODES)
    coded = np.where(np.arange(N_NODES) == 17, -40, taste)
    return "taste:sender.taste", log_by(rng, people(rng, taste=coded), lambda i, _: 0.5 * taste * taste[i])


@shape
def the_wrong_curve_of_distance(rng):
    km = rng.random(N_NODES) * N_NODES
    log = log_by(rng, people(rng, km=km), lambda i, _: -0.7 * np.log(abs(km - km[i]) + 5))
    return "I(1 / (absdiff(km) + 0.2))", log


# The second half: shapes that were written after the self-check was fixed.

NUMBER = np.arange(N_NODES)


def someone_else(rng):
    return (NUMBER + rng.integers(1, N_NODES, size=N_NODES)) % N_NODES


def log_with_targets(rng, is_aimed, strength, **event_columns):
    """Let some events name one node, which gains `strength` in utility and which no proposal knows."""
    target = np.where(is_aimed, rng.integers(N_NODES, size=N_EVENTS), -1)
    nodes = people(rng, number=NUMBER)
    return log_by(rng, nodes, lambda _, k: strength * (target[k] == NUMBER), target=target, **event_columns)


@shape
def niches_in_two_modes(rng):
    niche, liked = rng.permutation(N_NODES) // 4, rng.integers(N_NODES // 4, size=N_NODES)
    items = people(rng, niche=niche)
    events = events_by(rng, items, lambda i, _: 7.0 * (niche == liked[i]))
    users = pd.DataFrame({"node": NUMBER, "niche": liked})
    return "same(niche)", cmn.EventLog(events, nodes=items, senders=users, bipartite=True)


@shape
def four_cycles_in_two_modes(rng):
    genre, items = rng.permutation(N_NODES) // 10, people(rng)
    events = events_by(rng, items, lambda i, _: 8.0 * (genre == i // 4), rng.integers(800, size=N_EVENTS))
    return "has_four_cycles + has_repeat", cmn.EventLog(events, nodes=items, bipartite=True)


@shape
def reshuffled_teams(rng):
    teams, nodes = [rng.permutation(N_NODES) // 5 for _ in range(3)], people(rng)
    changes = [-1, 0.01 * N_EVENTS, 0.99 * N_EVENTS]

    def utility(sender, number):
        team = teams[np.searchsorted(changes, number) - 1]
        return 7.0 * (team == team[sender])

    history = pd.concat([nodes.assign(team=team, time=at) for team, at in zip(teams, changes, strict=True)])
    return "same(team)", cmn.EventLog(events_by(rng, nodes, utility), nodes=history)


@shape
def brief_fame(rng):
    nodes, stars = people(rng), rng.choice(N_NODES, N_EVENTS // 50, replace=False)
    events = events_by(rng, nodes, lambda _, k: 8.0 * (k % 50 < 5) * (stars[k // 50] == NUMBER))
    rises = 50 * np.arange(len(stars)) - 1
    history = [
        nodes.assign(famous=0, time=-2),
        nodes.iloc[stars].assign(famous=1, time=rises),
        nodes.iloc[stars].assign(famous=0, time=rises + 5),
    ]
    return "famous", cmn.EventLog(events, nodes=pd.concat(history))


@shape
def short_stays(rng):
    entry = rng.permutation(N_NODES) * N_EVENTS / N_NODES - 10
    nodes = people(rng, entry=entry, exit=entry + 30)
    return "I(x ** 2)", log_by(rng, nodes, lambda _, k: np.log((entry <= k) & (k < entry + 30)))


@shape
def one_strong_tie_among_many(rng):
    nodes, n_senders, n_ties = people(rng), 200, 600
    partners = np.array([rng.choice(NUMBER[n_senders:], n_ties, replace=False) for _ in range(n_senders)])
    trust = np.zeros((n_senders, N_NODES))
    np.put_along_axis(trust, partners, np.append(8, rng.random(n_ties - 1)), axis=1)
    events = events_by(rng, nodes, lambda i, _: trust[i], rng.integers(n_senders, size=N_EVENTS))
    senders, receivers = np.nonzero(trust)
    layer = pd.DataFrame({"sender": senders, "receiver": receivers, "value": trust[senders, receivers]})
    return "trust", cmn.EventLog(events, nodes=nodes, layers={"trust": layer})


@shape
def the_boss_of_the_boss(rng):
    nodes, boss = people(rng), someone_else(rng)
    events = events_by(rng, nodes, lambda i, _: 8.0 * (boss[boss[i]] == NUMBER))
    layers = {"boss": pd.DataFrame({"sender": NUMBER, "receiver": boss})}
    return "two_paths(layer='boss')", cmn.EventLog(events, nodes=nodes, layers=layers)


@shape
def teams_in_a_demixed_model(rng):
    team = rng.permutation(N_NODES) // 5
    log = log_by(rng, people(rng, team=team), lambda i, _: 7.0 * (team == team[i]))
    return "same(team)", log, {"kind": cmn.DemixedLogit}


@shape
def a_narrow_mode(rng):
    shelf, wanted = rng.integers(600, size=N_NODES), rng.integers(600, size=N_EVENTS)
    log = log_by(rng, people(rng, shelf=shelf), lambda _, k: 3.0 * (shelf == wanted[k]), wanted=wanted)
    return "I(x ** 2)", log, {"wheres": {"on": "shelf == event.wanted", "off": "shelf != event.wanted"}}


@shape
def a_selection_of_events(rng):
    is_aimed = rng.random(N_EVENTS) < 0.02
    log = log_with_targets(rng, is_aimed, 8.0, kept=is_aimed | (rng.random(N_EVENTS) < 0.3))
    return "I(number == event.target)", log.select(where="kept")


@shape
def heavy_survey_weights(rng):
    team, weight = rng.permutation(N_NODES) // 5, rng.lognormal(0, 2.5, N_EVENTS)
    log = log_by(rng, people(rng, team=team), lambda i, _: 7.0 * (team == team[i]), weight=weight)
    return "same(team)", log, {"weights": "weight"}


@shape
def light_weights_on_the_hard_choices(rng):
    is_aimed = rng.random(N_EVENTS) < 0.05
    log = log_with_targets(rng, is_aimed, 8.0, weight=np.where(is_aimed, 0.0001, 1.5))
    return "I(number == event.target)", log, {"weights": "weight"}


@shape
def frequencies_on_the_hard_choices(rng):
    is_aimed = rng.random(N_EVENTS) < 0.005
    log = log_with_targets(rng, is_aimed, 8.0, weight=np.where(is_aimed, 40, 1))
    return "I(number == event.target)", log, {"weights": "weight"}


@shape
def a_rare_term(rng):
    return "I(number == event.target)", log_with_targets(rng, rng.random(N_EVENTS) < 0.1, 3.5)


@shape
def separation_in_the_sample_only(rng):
    return "I(number == event.target)", log_with_targets(rng, np.arange(N_EVENTS) % 300 == 0, 9.0)


@shape
def an_echo_after_a_fixed_delay(rng):
    log = log_by(rng, people(rng), lambda *_: 0.0)
    events = log.events.copy()
    for number in np.flatnonzero(rng.random(N_EVENTS - 700) < 0.2):
        events.loc[number + 700, "receiver"] = events.loc[number, "sender"]
    return "I(sent(window=700) - sent(window=699))", cmn.EventLog(events, nodes=people(rng))


@shape
def recencies_without_logs(rng):
    events = events_by(rng, people(rng), lambda *_: 0.0)
    for number in np.flatnonzero(rng.random(N_EVENTS - 1) < 0.3):
        events.loc[number + 1, "receiver"] = events.loc[number, "sender"]
    return "recency_sent + recency_received", cmn.EventLog(events, nodes=people(rng))


@shape
def senders_on_duty(rng):
    shift, hour = rng.integers(1500, size=N_NODES), rng.integers(1500, size=N_EVENTS)
    nodes = people(rng, shift=shift)
    events = events_by(rng, nodes, lambda _, k: 6.0 * (shift == hour[k]))
    events = events.rename(columns={"sender": "receiver", "receiver": "sender"}).assign(hour=hour)
    return "I(shift == event.hour)", cmn.EventLog(events, nodes=nodes), {"choose": "sender"}


@shape
def an_offset_that_nobody_follows(rng):
    nodes = people(rng, number=NUMBER)
    nodes["idol"] = rng.choice(nodes.nlargest(1000, "x")["node"], N_NODES)
    return "has_received", log_by(rng, nodes, lambda *_: 0.0), {"offset": "7 * (number == sender.idol)"}


@shape
def an_offset_in_a_few_choices(rng):
    nodes = people(rng, number=NUMBER)
    is_aimed = rng.random(N_EVENTS) < 0.01
    target = np.where(is_aimed, rng.choice(nodes.nlargest(100, "x")["node"], N_EVENTS), -1)
    log = log_by(rng, nodes, lambda *_: 0.0, target=target)
    return "has_received", log, {"offset": "12 * (number == event.target)"}


@shape
def an_outlier_for_a_few_senders(rng):
    """A few senders face one wild value each, in a pair term whose ends are in the middle of their ranges."""
    rival = np.where(rng.random(N_NODES) < 0.002, someone_else(rng), NUMBER)
    nodes = people(rng, number=NUMBER, rival=rival, y=rng.normal(size=N_NODES))
    log = log_by(rng, nodes, lambda *_: 0.5 * nodes["y"].to_numpy())
    return "I(y + 40 * (number == sender.rival))", log


@shape
def an_outlier_behind_arithmetic(rng):
    """As above, but no value of the sender names the node."""
    rival = np.where(rng.random(N_NODES) < 0.002, someone_else(rng), NUMBER)
    nodes = people(rng, number=NUMBER, rival=-rival, y=rng.normal(size=N_NODES))
    log = log_by(rng, nodes, lambda *_: 0.5 * nodes["y"].to_numpy())
    return "I(y + 40 * (number + sender.rival == 0))", log


# The third part: huge values for a few alternatives that nobody chose, each with another cause.


def log_of_y(rng, layers=None, history=None, **columns):
    """Let the choices follow `y` alone, whatever else the nodes have."""
    nodes = people(rng, number=NUMBER, y=rng.normal(size=N_NODES), **columns)
    events = events_by(rng, nodes, lambda *_: 0.5 * nodes["y"].to_numpy())
    return cmn.EventLog(events, nodes=nodes if history is None else history(nodes), layers=layers)


def few(rng, wild, usual):
    """Give a dozen nodes a `wild` value."""
    return np.where(rng.permutation(N_NODES) < 12, wild, usual)


@shape
def a_pole_of_a_ratio(rng):
    a = rng.permutation(N_NODES).astype(float)
    b = -few(rng, a[someone_else(rng)] - 0.001, rng.integers(N_NODES, size=N_NODES) + 0.5)
    return "I(y + 0.04 / (a + sender.b))", log_of_y(rng, a=a, b=b)


@shape
def a_product_of_two_outliers(rng):
    a, b = (
        np.where(NUMBER == 17, 7.0, rng.normal(0, 0.1, N_NODES)),
        few(rng, -7.0, rng.normal(0, 0.1, N_NODES)),
    )
    return "I(y - a * sender.b)", log_of_y(rng, a=a, b=b)


@shape
def an_outlier_of_the_sender_alone(rng):
    return "I(y * sender.b)", log_of_y(rng, b=np.where(rng.permutation(N_NODES) < 3, 40.0, 1.0))


@shape
def an_outlier_of_the_receiver_alone(rng):
    return "I(y + a)", log_of_y(rng, a=np.where(NUMBER == 17, 40.0, 0.0))


@shape
def a_brief_outlier_of_the_receiver(rng):
    def history(nodes):
        wild, times = nodes.sample(6, random_state=0), rng.integers(N_EVENTS, size=6)
        return pd.concat([nodes.assign(time=-1), wild.assign(y=40, time=times), wild.assign(time=times + 2)])

    return "y", log_of_y(rng, history=history)


@shape
def an_outlier_in_a_layer(rng):
    """Senders who seldom send have too many ties to list, and one of them is wild."""
    senders = np.repeat(NUMBER[:12], 3_000)
    layer = pd.DataFrame({"sender": senders, "receiver": np.tile(NUMBER[-3_000:], 12), "value": 0.01})
    layer.loc[3_000 * np.arange(12) + rng.integers(3_000, size=12), "value"] = 40
    return "I(y + trust)", log_of_y(rng, layers={"trust": layer})


@shape
def an_outlier_in_a_corner(rng):
    """No one attribute of the node is extreme, and none equals the sender's."""
    a, b = rng.random((2, N_NODES))
    target = someone_else(rng)
    log = log_of_y(rng, a=a, b=b, c=few(rng, 2 * a[target], 9), d=3 * b[target])
    return "I(y + 40 * np.exp(-1e4 * np.hypot(2 * a - sender.c, 3 * b - sender.d)))", log


@shape
def an_outlier_among_pairs(rng):
    """Few nodes and events, since the exact fit lists all pairs."""
    nodes = people(rng, number=NUMBER, y=rng.normal(size=N_NODES), rival=-np.where(NUMBER == 17, 99, NUMBER))[
        :500
    ]
    weights = np.exp(0.5 * nodes["y"] + 0.3 * nodes["x"])
    receivers = rng.choice(500, 100, p=weights / weights.sum())
    senders = (receivers + rng.integers(1, 500, size=100)) % 500
    log = cmn.EventLog(
        pd.DataFrame({"sender": senders, "receiver": receivers, "time": range(100)}), nodes=nodes
    )
    return "I(y + 40 * (number + sender.rival == 0))", log, {"choose": "pair"}

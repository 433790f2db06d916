//! Where a graph's tasks and arrows are drawn: in layers, with few crossings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex, PoisonError};

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use serde::Serialize;

const NODE: [f64; 2] = [132.0, 42.0];
/// What a laptop's window has room for.
const WIDTH: f64 = 1200.0;
const REMEMBERED: usize = 32;

/// Each task's id, and those of the tasks that it needs.
type Needs = Vec<(String, Vec<String>)>;

/// A task that neither needs another nor is needed has no place in it.
#[derive(Clone, Default, Serialize)]
pub struct Drawing {
    width: f64,
    height: f64,
    node: [f64; 2],
    /// The middle of each task's box.
    places: BTreeMap<String, [f64; 2]>,
    arrows: Vec<Arrow>,
}

#[derive(Clone, Serialize)]
struct Arrow {
    from: String,
    to: String,
    points: Vec<[f64; 2]>,
}

/// A page asks again at each change of its mission, so the latest drawings are remembered.
pub fn of(needs: Needs) -> Drawing {
    static KNOWN: LazyLock<Mutex<HashMap<Needs, Drawing>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.len() > REMEMBERED {
        known.clear();
    }
    let draw = |needs: &Needs| {
        let arrows = direct_needs(needs);
        match lay_out(&arrows, RankDir::LR) {
            across if across.width <= WIDTH => across,
            across => std::cmp::min_by(across, lay_out(&arrows, RankDir::TB), |a, b| {
                a.width.total_cmp(&b.width)
            }),
        }
    };
    known.entry(needs).or_insert_with_key(draw).clone()
}

/// From each task to those that need it, but for what already follows from other arrows.
fn direct_needs(needs: &Needs) -> Vec<(&str, &str)> {
    let of: BTreeMap<&str, &[String]> =
        needs.iter().map(|(id, needs)| (id.as_str(), &needs[..])).collect();
    let needed_by = |id: &str| of.get(id).copied().into_iter().flatten().map(String::as_str);
    let mut arrows = Vec::new();
    for (id, _) in needs {
        let (mut implied, mut pending) = (BTreeSet::new(), Vec::from_iter(needed_by(id)));
        while let Some(next) = pending.pop() {
            pending.extend(needed_by(next).filter(|earlier| implied.insert(*earlier)));
        }
        arrows.extend(
            needed_by(id)
                .filter(|need| of.contains_key(need) && !implied.contains(need))
                .map(|need| (need, id.as_str())),
        );
    }
    arrows
}

fn lay_out(arrows: &[(&str, &str)], rankdir: RankDir) -> Drawing {
    if arrows.is_empty() {
        return Drawing::default();
    }
    let mut graph =
        Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    let ids = Vec::from_iter(arrows.iter().flat_map(|(from, to)| [*from, *to]));
    for id in &ids {
        graph.set_node(
            (*id).to_owned(),
            Some(NodeLabel { width: NODE[0], height: NODE[1], ..NodeLabel::default() }),
        );
    }
    for (from, to) in arrows {
        graph.set_edge(*from, *to, Some(EdgeLabel::default()), None);
    }
    let along = usize::from(matches!(rankdir, RankDir::TB));
    let options = LayoutOptions {
        rankdir,
        nodesep: 12.0,
        edgesep: 8.0,
        ranksep: 48.0,
        marginx: 2.0,
        marginy: 2.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    let place = |id: &&str| {
        Some(((*id).to_owned(), graph.node(id).and_then(|node| Some([node.x?, node.y?]))?))
    };
    let places = BTreeMap::from_iter(ids.iter().filter_map(place));
    // An arrow joins the sides that face each other, so that it passes behind no box of the same layer.
    let side = |id: &str, direction: f64| {
        let mut point = *places.get(id)?;
        point[along] += direction * NODE[along] / 2.0;
        Some(point)
    };
    let arrow = |(from, to): &(&str, &str)| {
        let route = graph.edge(from, to, None).map(|edge| &edge.points[..]).unwrap_or_default();
        let bends = route.iter().skip(1).take(route.len().saturating_sub(2));
        let points = side(from, 1.0).into_iter().chain(bends.map(|point| [point.x, point.y]));
        Arrow {
            from: (*from).to_owned(),
            to: (*to).to_owned(),
            points: points.chain(side(to, -1.0)).collect(),
        }
    };
    let arrows = Vec::from_iter(arrows.iter().map(arrow));
    let [width, height] = [0, 1].map(|axis| {
        let edges = places.values().map(|place| place[axis] + NODE[axis] / 2.0);
        edges
            .chain(arrows.iter().flat_map(|arrow| &arrow.points).map(|point| point[axis]))
            .fold(0.0, f64::max)
            + 2.0
    });
    Drawing { width, height, node: NODE, places, arrows }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_given_in_any_order_do_not_cross_and_a_long_one_goes_down() {
        let id = |chain: usize, step: usize| format!("t{chain}-{step}");
        let task = |at: usize| {
            let (step, chain) = (at / 3, (at + at / 3) % 3);
            (id(chain, step), (0..step).map(|earlier| id(chain, earlier)).collect())
        };
        let drawing = of((0..30).map(task).collect());
        assert_eq!((drawing.places.len(), drawing.arrows.len()), (30, 27));
        assert!(drawing.width <= WIDTH);
        for Arrow { from, to, .. } in &drawing.arrows {
            let [from, to] = [from, to].map(|id| drawing.places[id]);
            assert!(from[0] == to[0] && from[1] < to[1], "{from:?} {to:?}");
        }
    }
}

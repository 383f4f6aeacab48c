//! The finished topology, and the methods that derive a modified copy.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hcclang_ir::Rank;

use crate::acceptance::Acceptance;
use crate::builder::{TopologyBuilder, TopologyLayout};
use crate::conditions::Conditions;
use crate::figures::{self, FigureValues};
use crate::graph::LinkSpec;
use crate::groups::GroupView;
use crate::router::Router;
use crate::{
    CalibrationData, Chip, Costs, Figure, FigureBasis, FigureKey, Layer, Link, LinkId, Node,
    Routing, TopologyError, leaves,
};

/// A cluster. Cloning it is cheap.
#[derive(Clone)]
pub struct Topology {
    pub(crate) name: String,
    pub(crate) layout: Arc<TopologyLayout>,
    /// The links that the preset or the file has.
    built_links: Arc<Vec<LinkSpec>>,
    /// The figures that it has, before any is overridden or fitted.
    built_figures: Arc<[Figure]>,
    pub(crate) figures: Vec<Figure>,
    /// Starts with one warning for each of HCCL's refusals.
    pub(crate) warnings: Vec<String>,
    pub(crate) acceptance: Option<Acceptance>,
    pub(crate) conditions: Conditions,
    pub(crate) calibration: Option<Arc<CalibrationData>>,
    pod: bool,
    routing: Routing,
    /// If this is the view of a group, and not a whole cluster.
    pub(crate) view: Option<Arc<GroupView>>,
    // The rest is derived from the fields above.
    costs: Costs,
    pub(crate) switch_names: Arc<Vec<String>>,
    /// `links[i]` is `link_specs[i]` with the figures filled in.
    pub(crate) link_specs: Arc<Vec<LinkSpec>>,
    links: Arc<Vec<Link>>,
    router: Arc<OnceLock<Router>>,
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Topology({:?}, {} ranks)", self.name, self.ranks())
    }
}

impl Topology {
    pub(crate) fn new(builder: TopologyBuilder) -> Result<Self, TopologyError> {
        let TopologyBuilder { name, layout, figures, link_specs, mut warnings, acceptance } =
            builder;
        let refusals = acceptance.iter().flat_map(|acceptance| &acceptance.refusals);
        warnings.splice(0..0, refusals.map(|cause| format!("HCCL would refuse {cause}")));
        let topology = Self {
            name,
            costs: FigureValues::new(&figures).costs(),
            layout: Arc::new(layout),
            built_links: Arc::new(link_specs),
            built_figures: figures.as_slice().into(),
            figures,
            warnings,
            acceptance,
            conditions: Conditions::default(),
            calibration: None,
            pod: false,
            routing: Routing::default(),
            view: None,
            switch_names: Arc::default(),
            link_specs: Arc::default(),
            links: Arc::default(),
            router: Arc::default(),
        };
        topology.derived()
    }

    /// Computes the switches, the links and the costs anew.
    pub(crate) fn derived(mut self) -> Result<Self, TopologyError> {
        let values = FigureValues::new(&self.figures);
        let fabric = leaves::split(&self.layout, &self.built_links, &values, self.pod)
            .map_err(|cause| TopologyError::Usage(format!("{}: {cause}", self.name)))?;
        (self.switch_names, self.link_specs) = match fabric {
            Some((names, specs)) => (Arc::new(names), Arc::new(specs)),
            None => (Arc::new(self.layout.switches.clone()), self.built_links.clone()),
        };
        self.remove_links_down()?;
        let mut links = Vec::from_iter(self.link_specs.iter().map(|it| it.link(&values, self.pod)));
        self.slow_links(&mut links)?;
        Ok(Self { costs: values.costs(), links: Arc::new(links), router: Arc::default(), ..self })
    }

    /// The same figures and settings on other ranks and links.
    pub(crate) fn with_links(
        &self,
        layout: TopologyLayout,
        switch_names: Vec<String>,
        link_specs: Vec<LinkSpec>,
        links: Vec<Link>,
    ) -> Self {
        Self {
            layout: layout.into(),
            switch_names: switch_names.into(),
            link_specs: link_specs.into(),
            links: links.into(),
            router: Arc::default(),
            ..self.clone()
        }
    }

    /// Applies a change to a copy of the whole cluster. A group's view is then made anew.
    pub(crate) fn changed<E>(
        &self,
        change: impl FnOnce(Self) -> Result<Self, E>,
    ) -> Result<Self, E> {
        let whole = change(self.whole().clone())?;
        Ok(match &self.view {
            Some(view) => view.moved_to(whole),
            None => whole,
        })
    }

    /// The preset's string, or the file's name. A group's view adds its groups, in brackets.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> u32 {
        self.layout.ranks
    }

    /// Each server's ranks, ascending; the servers are in order of their smallest rank.
    pub fn servers(&self) -> &[Vec<Rank>] {
        &self.layout.servers
    }

    /// The ranks' chip.
    pub fn chip(&self) -> Chip {
        self.layout.chip
    }

    /// The net layers, lowest first. There is at least one.
    pub fn layers(&self) -> &[Layer] {
        &self.layout.layers
    }

    /// The directed links that are up.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// How many switches there are.
    pub fn switches(&self) -> u32 {
        self.switch_names.len() as u32
    }

    /// `rank 3`, or a switch's name.
    pub fn node_name(&self, node: Node) -> String {
        match node {
            Node::Rank(rank) => format!("rank {rank}"),
            Node::Switch(index) => match self.switch_names.get(index as usize) {
                Some(name) => name.clone(),
                None => format!("switch {index}"),
            },
        }
    }

    /// The costs of a rank's local work.
    pub fn costs(&self) -> &Costs {
        &self.costs
    }

    /// The figures from which the links' speeds and the costs are computed.
    pub fn figures(&self) -> &[Figure] {
        &self.figures
    }

    /// The speeds and costs of its preset or its file, before any was overridden or fitted.
    pub fn original_figures(&self) -> Vec<Figure> {
        self.built_figures.iter().filter(|figure| !figure.key.is_setting()).cloned().collect()
    }

    /// One of its figures, if the cluster has it.
    pub fn figure(&self, key: FigureKey) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.key == key)
    }

    /// The figures that set a link's bandwidth and its latency, unless a cluster file states them.
    pub fn link_figures(&self, link: LinkId) -> [Option<FigureKey>; 2] {
        let kind = self.link_specs[link as usize].link_kind;
        [kind.bandwidth.key(), kind.latency.key()]
    }

    /// Whether a link leads from a Clos to a rank. Such a link can be congested.
    pub fn is_clos_delivery(&self, link: LinkId) -> bool {
        let spec = &self.link_specs[link as usize];
        spec.link_kind.clos && matches!(spec.to, Node::Rank(_))
    }

    /// Problems in the file that did not prevent reading the cluster's shape.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether HCCL would accept the rank table on this chip. `None` for a preset or a cluster
    /// file, and if the files do not determine the answer; a warning then says why.
    pub fn hccl_accepts(&self) -> Option<bool> {
        self.acceptance.as_ref()?.accepts()
    }

    /// Why HCCL would refuse the rank table, each with the file, the place and the cause.
    pub fn refusals(&self) -> &[String] {
        self.acceptance.as_ref().map_or(&[], |acceptance| &acceptance.refusals)
    }

    /// Fails unless the cluster has this chip. A preset names its own chip, which cannot be
    /// overridden.
    pub fn require_chip(&self, chip: Chip) -> Result<(), TopologyError> {
        let (name, own) = (&self.name, self.chip());
        if own == chip {
            return Ok(());
        }
        Err(TopologyError::Usage(format!("{name} has chip {own}, but chip {chip} is given")))
    }

    /// Whether [`Self::with_pod`] was applied.
    pub(crate) fn is_pod(&self) -> bool {
        self.pod
    }

    /// Overrides a figure. `value` is a number in the figure's unit, or carries its own: `400Gb/s`.
    pub fn with_figure(&self, name: &str, value: &str) -> Result<Self, TopologyError> {
        let mut figures = self.figures.clone();
        let figure = figures::find(&mut figures, name).ok_or_else(|| {
            let known = figures::names(&self.figures);
            TopologyError::Usage(format!(
                "{} has no figure {name:?}; use one of {known}",
                self.name
            ))
        })?;
        let value = figure.parse(value).map_err(|expected| {
            TopologyError::Usage(format!("{} is {value:?}; expected {expected}", figure.name))
        })?;
        *figure = figure.key.figure(value, FigureBasis::Given, "overridden");
        self.changed(|whole| Self { figures, ..whole }.derived())
    }

    /// The same cluster with other values for some of its figures. A fit changes them so.
    pub fn with_figures(&self, figures: &[Figure]) -> Result<Self, TopologyError> {
        let mut changed = self.figures.clone();
        for own in &mut changed {
            if let Some(new) = figures.iter().find(|new| new.key == own.key) {
                own.clone_from(new);
            }
        }
        self.changed(|whole| Self { figures: changed, ..whole }.derived())
    }

    /// The same cluster in the POD form factor, where only half of a Clos attachment's ports count.
    ///
    /// Only version 2.0 rank tables give ports. The matchers ignore this.
    pub fn with_pod(&self) -> Result<Self, TopologyError> {
        self.changed(|whole| Self { pod: true, ..whole }.derived())
    }

    /// The same cluster with another use of equal paths.
    pub fn with_routing(&self, routing: Routing) -> Self {
        let change = |whole| Ok(Self { routing, router: Arc::default(), ..whole });
        let Ok(changed) = self.changed::<Infallible>(change);
        changed
    }

    /// How a transfer uses equal paths.
    pub fn routing(&self) -> Routing {
        self.routing
    }

    pub(crate) fn router(&self) -> &Router {
        self.router.get_or_init(|| Router::new(self))
    }
}

//! The form in which an operator would run a Plan. Every printed time is that of this form.

use hcclang_backends::{self as backends, backend};
use hcclang_check::ProvedForm;
use hcclang_ir::{Collective, Counts, Origin, Plan, Target};
use hcclang_topology::Cluster;

use crate::call::call_of_size;
use crate::context::Context;
use crate::engine::{adapts_to_cluster, keeps_symmetry};
use crate::error::{Error, Result};
use crate::load::{LoadedSource, load_symmetric_uncompiled};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::program::SharedProgram;
use crate::source::AlgorithmSource;

impl LoadedSource {
    /// Compiles the Program to a proved Plan that an operator can run, if the target has operators.
    pub(crate) fn compile_legal(self, options: &Options) -> Result<Self> {
        let context = &options.context;
        let backend = options.target.and_then(|target| backend(target.engine));
        let (Some(backend), Some(program)) = (backend, self.program().cloned()) else {
            let mut loaded = self.compile(options)?;
            loaded.require_no_fault(context)?;
            if let (Some(backend), Some(_)) = (backend, &loaded.program)
                && let Some(legal) =
                    loaded.legalize(&loaded.plans[0].plan, backend.target(), context)?
            {
                loaded.plans = vec![legal.into()];
            }
            return Ok(loaded);
        };
        let _task = context.task(format_args!("compiling for target {}", backend.target()));
        let cluster = self.cluster.clone();
        let (topology, interrupt) = (cluster.as_deref(), context.interrupt());
        let legal = if program.collective().in_place() && !backend.keeps_plans_in_place() {
            backends::compile_legal(backend, &program, topology, interrupt)
        } else {
            // Other verbs use this Plan and its proof too, so they are cached with the Program.
            let compiled = self.clone().compile(options)?;
            compiled.require_no_fault(context)?;
            let proved = compiled.plans[0].plan.proved(context)?;
            match backends::legalize_compiled(backend, &proved, topology, interrupt).transpose() {
                Some(legal) => legal,
                None => return Ok(compiled),
            }
        };
        let legal = legal.map_err(|error| self.backend_error(error, context))?;
        Ok(self.with_plans(vec![PlanHandle::from(legal).into()]))
    }

    /// Proves saved Plans. Those that would be compiled anew for the cluster need not suit it.
    pub(crate) fn require_legalizable(
        &self,
        target: Option<Target>,
        context: &Context,
    ) -> Result<()> {
        let adapts = |plan: &Plan| adapts_to_cluster(target.unwrap_or(plan.target).engine);
        if self.plans.iter().all(|it| adapts(&it.plan)) {
            return self.on_cluster(None).require_no_fault(context);
        }
        self.require_no_fault(context)
    }

    /// One of its proved Plans compiled anew, unless an operator can run that Plan as it is.
    pub(crate) fn legalize(
        &self,
        plan: &PlanHandle,
        target: Target,
        context: &Context,
    ) -> Result<Option<PlanHandle>> {
        let Some(backend) = backend(target.engine) else { return Ok(None) };
        let is_compiled_for_target = (plan.target, plan.origin) == (target, Origin::Compiled);
        if plan.symmetric().is_some()
            && is_compiled_for_target
            && keeps_symmetry(target.engine)
            && plan.counts == Counts::Any
            && plan.prove(self.cluster(), context)?.is_ok_and(|it| it.report().warnings.is_empty())
        {
            return Ok(None);
        }
        let _task = context.task(format_args!("compiling for target {target}"));
        let (proved, topology) = (plan.proved(context)?, self.cluster.as_deref());
        let legal = backends::legalize(backend, &proved, topology, context.interrupt());
        Ok(legal.map_err(|error| self.backend_error(error, context))?.map(PlanHandle::from))
    }

    /// A fault becomes a report at this source's lines.
    fn backend_error(&self, error: backends::Error, context: &Context) -> Error {
        let backends::Error::Faults { plan, program, .. } = error else {
            return context.failure(error);
        };
        let mut wrong = self.with_plans(vec![PlanHandle::from(plan).into()]);
        wrong.bundle = None;
        wrong.program = Some(match &self.program {
            Some(own) => SharedProgram::new(program, own.opened_at.clone(), own.read_line),
            None => SharedProgram::without_lines(program),
        });
        wrong.prove(context).map_or_else(|error| error, Error::from)
    }
}

/// The steps that a call runs, of a legal Plan.
pub fn as_called(plan: &PlanHandle, context: &Context) -> Result<PlanHandle> {
    let Some(backend) = backend(plan.target.engine).filter(|_| plan.collective.in_place()) else {
        return Ok(plan.clone());
    };
    let called = match plan.proved_form(context)? {
        ProvedForm::Plain(proved) => {
            context.run("proving", |it| backend.called_in_place(&proved, it))?.into()
        }
        ProvedForm::Symmetric(proved) => {
            context.run("proving", |it| backends::symmetric_called_in_place(&proved, it))?
        }
    };
    Ok(called.into())
}

/// Whether an operator runs other steps than those that a search compiles and compares.
pub fn is_reshaped(target: Target, in_place: bool) -> bool {
    in_place && backend(target.engine).is_some()
}

/// What the user should know about the time of a call in place.
pub fn placement_remark(target: Target, in_place: bool) -> Option<String> {
    backend(target.engine).filter(|backend| in_place && !backend.keeps_plans_in_place())?;
    Some(format!(
        "on the {}, an in-place algorithm is shipped as an out-of-place Plan, and that Plan is \
         timed; a call in place may take a little more or less",
        target.name.to_uppercase()
    ))
}

/// Times Plans on one cluster, in the form that an operator for one target would run them.
pub struct ShippedTimer<'a> {
    pub cluster: &'a Cluster,
    pub target: Target,
    pub options: &'a Options,
}

impl ShippedTimer<'_> {
    /// What `generate` would make of a proved Plan.
    pub fn ship(&self, plan: &PlanHandle) -> Result<PlanHandle> {
        let (context, loaded) = (&self.options.context, LoadedSource::default());
        let legal = loaded.on_cluster(Some(self.cluster)).legalize(plan, self.target, context)?;
        as_called(legal.as_ref().unwrap_or(plan), context)
    }

    /// The predicted seconds of a shipped Plan.
    pub fn time(&self, plan: &PlanHandle, size: u64) -> Result<f64> {
        let call = call_of_size(plan, size, self.options.dtype);
        let predict = |it: &_| plan.predict(&call, self.cluster, false, it);
        Ok(self.options.context.run("predicting", predict)?.time)
    }

    /// The predicted seconds of our stand-in for what HCCL's selector picks.
    pub fn stand_in_time(&self, collective: &Collective, size: u64) -> Result<f64> {
        self.time(&self.stand_in(collective, size)?, size)
    }

    /// That stand-in, as it would be shipped. It may be symmetric.
    pub fn stand_in(&self, collective: &Collective, size: u64) -> Result<PlanHandle> {
        let options = Options {
            target: Some(self.target),
            topology: vec![self.cluster.clone()],
            root: collective.root(),
            in_place: Some(collective.in_place()),
            sizes: vec![size],
            ..self.options.clone()
        };
        let source = AlgorithmSource::Library(format!("{}/hccl", collective.kind()));
        let legal = load_symmetric_uncompiled(&source, &options)?.compile_legal(&options)?;
        as_called(&legal.plans[0].plan, &options.context)
    }
}

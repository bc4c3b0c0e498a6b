use crate::{Answer, Received, answer::Kind};

type Source = Box<dyn FnMut(&Received) -> Option<Answer> + Send>;
type Predicate = Box<dyn Fn(&Received) -> bool + Send>;

/// The answers to give, one for each valid request. A rejected request uses none up.
///
/// One [`Answer`], a list of them and any iterator of them, endless too, convert into a script. A request that finds
/// the script at its end is rejected. Functions in a script run one at a time, so let a [`Gate`](crate::Gate) do any
/// waiting.
#[derive(derive_more::Debug)]
#[debug("Script {{ routes: {}, .. }}", routes.len())]
#[must_use]
pub struct Script {
    source: Source,
    routes: Vec<(Predicate, Script)>,
}

impl Script {
    /// These answers, in order.
    pub fn new(answers: impl IntoIterator<Item = Answer, IntoIter: Send + 'static>) -> Self {
        let mut answers = answers.into_iter();
        Self { source: Box::new(move |_| answers.next()), routes: Vec::new() }
    }

    /// This answer, for ever.
    pub fn always(answer: Answer) -> Self {
        Self::new(std::iter::repeat(answer))
    }

    /// Whatever this function makes of each request.
    pub fn from_fn(mut answer: impl FnMut(&Received) -> Answer + Send + 'static) -> Self {
        Self { source: Box::new(move |request| Some(answer(request))), routes: Vec::new() }
    }

    /// Answers the requests that match from another script, and leaves this one where it is: for summaries,
    /// subagents and side requests. The first match wins.
    pub fn when(mut self, matches: impl Fn(&Received) -> bool + Send + 'static, script: impl Into<Self>) -> Self {
        self.routes.push((Box::new(matches), script.into()));
        self
    }

    pub(crate) fn next(&mut self, request: &Received) -> Option<Answer> {
        if let Some((_, script)) = self.routes.iter_mut().find(|(matches, _)| matches(request)) {
            return script.next(request);
        }
        let mut answer = (self.source)(request)?;
        while let Kind::Computed(compute) = &answer.kind {
            answer = (compute.0)(request);
        }
        Some(answer)
    }
}

impl<I: IntoIterator<Item = Answer, IntoIter: Send + 'static>> From<I> for Script {
    fn from(answers: I) -> Self {
        Self::new(answers)
    }
}

impl From<Answer> for Script {
    fn from(answer: Answer) -> Self {
        Self::new([answer])
    }
}

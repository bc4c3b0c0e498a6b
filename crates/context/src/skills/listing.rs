//! The list of skills in the `Skill` tool's description, which is sent with every request.

use crate::{library::Skill, markdown::one_line};

const USUAL_BYTES: usize = 8_000;
const MAX_BYTES: usize = 24_000;
const SHORTEST_DESCRIPTION: usize = 60;
/// The lengths at which descriptions are tried, each with the size that the list may then have.
const ATTEMPTS: [(usize, usize); 5] =
    [(1_024, USUAL_BYTES), (300, USUAL_BYTES), (120, USUAL_BYTES), (100, MAX_BYTES), (SHORTEST_DESCRIPTION, MAX_BYTES)];

pub(crate) struct Listing {
    pub(super) text: String,
    /// Tells the user if descriptions or names did not fit.
    pub(crate) notice: Option<String>,
}

impl Listing {
    /// Lists those of the skills that a model may use.
    pub(crate) fn of<'a>(skills: impl Iterator<Item = &'a Skill>) -> Self {
        let skills: Vec<_> = skills.filter(|skill| skill.for_model).collect();
        let whole = ATTEMPTS.into_iter().find_map(|(length, room)| {
            Some(skills.iter().map(|skill| line(skill, length)).collect::<String>()).filter(|text| text.len() <= room)
        });
        whole.map_or_else(|| Self::partial(&skills), |text| Self { text, notice: None })
    }

    /// Lists as many names as fit, and describes as many of those as then fit.
    fn partial(skills: &[&Skill]) -> Self {
        let (mut lines, mut bytes, mut described) = (Vec::new(), 0, 0);
        for name in skills.iter().map(|skill| format!("\n- {}", skill.name)) {
            if bytes + name.len() > MAX_BYTES {
                break;
            }
            bytes += name.len();
            lines.push(name);
        }
        for (listed, skill) in lines.iter_mut().zip(skills) {
            let longer = line(skill, SHORTEST_DESCRIPTION);
            if bytes - listed.len() + longer.len() <= MAX_BYTES {
                bytes += longer.len() - listed.len();
                (*listed, described) = (longer, described + 1);
            }
        }
        let (count, named) = (skills.len(), lines.len());
        lines.extend((named < count).then(|| format!("\n({} more are not listed.)", count - named)));
        let notice = format!(
            "Of {count} skills, the model is shown {named} names and {described} descriptions. \
             The setting skillOverrides makes room."
        );
        Self { text: lines.concat(), notice: Some(notice) }
    }
}

fn line(skill: &Skill, length: usize) -> String {
    let usage = format!("{} {}", skill.name, one_line(&skill.argument_hint, 60));
    format!("\n- {}: {}", usage.trim_end(), one_line(&skill.description, length))
}

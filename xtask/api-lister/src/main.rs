//! `api-lister FILE` prints the public API in rustdoc's JSON, so that any break changes or removes a line.

use std::{env, error::Error, fs};

use rustdoc_types::{Attribute, Crate, FORMAT_VERSION, Id, Item, ItemEnum, StructKind, VariantKind};

/// Traits that the compiler implements unasked, and on which no user can be said to rely.
const UNPROMISED: [&str; 6] = ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

fn main() -> Result<(), Box<dyn Error>> {
    let file = env::args_os().nth(1).ok_or("usage: api-lister FILE")?;
    let library: Crate = serde_json::from_slice(&fs::read(&file)?)?;
    if library.format_version != FORMAT_VERSION {
        return Err(format!("rustdoc wrote format {}, and this reads {FORMAT_VERSION}", library.format_version).into());
    }
    for listed in public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?.items() {
        let item = library.index.get(&listed.id());
        let parent = listed.parent_id().and_then(|id| library.index.get(&id));
        if item.is_some_and(|item| is_noise(item, parent)) {
            continue;
        }
        match item.and_then(|item| closed_members(item, &library)) {
            Some(members) => println!("{listed} {{ {} }}", members.join(", ")),
            None => println!("{listed}"),
        }
    }
    Ok(())
}

fn is_noise(item: &Item, parent: Option<&Item>) -> bool {
    match (&item.inner, parent.map(|parent| &parent.inner)) {
        (ItemEnum::Impl(block), _) => match &block.trait_ {
            Some(implemented) => block.is_negative || UNPROMISED.iter().any(|name| implemented.path.ends_with(name)),
            None => block.generics.params.is_empty(),
        },
        // The trait fixes their signatures.
        (ItemEnum::Function(_), Some(ItemEnum::Impl(block))) => block.trait_.is_some(),
        _ => false,
    }
}

/// The members that users must name in full, so that one more is a break: the fields or variants of an exhaustive
/// type, and the methods that a trait requires.
fn closed_members<'a>(item: &Item, library: &'a Crate) -> Option<Vec<&'a str>> {
    let members: &[Id] = match &item.inner {
        _ if item.attrs.contains(&Attribute::NonExhaustive) => return None,
        ItemEnum::Struct(shape) => match &shape.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => fields,
            _ => return None,
        },
        ItemEnum::Variant(variant) => match &variant.kind {
            VariantKind::Struct { fields, .. } => fields,
            _ => return None,
        },
        ItemEnum::Enum(shape) => &shape.variants,
        ItemEnum::Trait(shape) => &shape.items,
        _ => return None,
    };
    let has_default = |member: &Item| matches!(&member.inner, ItemEnum::Function(function) if function.has_body);
    let members = members.iter().filter_map(|id| library.index.get(id)).filter(|member| !has_default(member));
    let mut names: Vec<_> = members.filter_map(|member| member.name.as_deref()).collect();
    names.sort_unstable();
    Some(names)
}

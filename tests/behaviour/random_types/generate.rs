//! Random types, their values, and what a deploy may do to them.

use fastrand::Rng;

use super::dynamic::{Form, MAX_TYPES, Member, Name, Type, Val};

const FIELDS: [Name; 4] = ["a", "b", "c", "d"];
const VARIANTS: [Name; 4] = ["A", "B", "C", "D"];
const LEAVES: [Form; 6] = [Form::Bool, Form::U8, Form::U32, Form::I64, Form::F64, Form::Text];

pub fn random_struct(rng: &mut Rng) -> Type {
    loop {
        let mut root = Type { number: 0, form: Form::Struct(members(rng, &FIELDS, 3)) };
        let mut count = 0;
        walk(&mut root, &mut |of| (of.number, count) = (count, count + 1));
        if count <= MAX_TYPES {
            return root;
        }
    }
}

fn members(rng: &mut Rng, names: &[Name], depth: u8) -> Vec<Member> {
    let count = rng.usize(1..=names.len());
    let member = |&name: &Name| {
        let of = (names == FIELDS || rng.bool()).then(|| random_type(rng, depth - 1));
        Member { name, alias: None, has_default: false, of }
    };
    names[..count].iter().map(member).collect()
}

fn random_type(rng: &mut Rng, depth: u8) -> Type {
    let form = match if depth == 0 { u8::MAX } else { rng.u8(..12) } {
        0 => return optional(random_type(rng, depth - 1)),
        1 => Form::Seq(random_type(rng, depth - 1).into()),
        2 => Form::Map(
            Type { number: 0, form: rng.choice([Form::Text, Form::U32, Form::I64]).unwrap() }.into(),
            random_type(rng, depth - 1).into(),
        ),
        3 => Form::Tuple((0..rng.usize(1..4)).map(|_| random_type(rng, depth - 1)).collect()),
        4 | 5 => Form::Struct(members(rng, &FIELDS, depth)),
        6 | 7 => Form::Enum(members(rng, &VARIANTS, depth)),
        _ => rng.choice(LEAVES).unwrap(),
    };
    Type { number: 0, form }
}

/// JSON cannot tell an option within an option from one alone.
fn optional(of: Type) -> Type {
    if matches!(of.form, Form::Option(_)) { of } else { Type { number: 0, form: Form::Option(of.into()) } }
}

pub fn random_value(rng: &mut Rng, of: &Type) -> Val {
    match &of.form {
        Form::Bool => Val::Bool(rng.bool()),
        Form::U8 => Val::Int(rng.i64(0..256)),
        Form::U32 => Val::Int(rng.choice([0, 7, 255, 256, u32::MAX.into()]).unwrap()),
        Form::I64 => Val::Int(rng.choice([0, -1, 7, 300, i64::MIN, i64::MAX]).unwrap()),
        Form::F64 => Val::Float(rng.choice([0.0, 0.1, 7.0, -1e300]).unwrap()),
        Form::Text => Val::Text(rng.choice(["", "a", "7", "é"]).unwrap().into()),
        Form::Option(of) => Val::Option(rng.bool().then(|| random_value(rng, of).into())),
        Form::Seq(of) => Val::List((0..rng.usize(..4)).map(|_| random_value(rng, of)).collect()),
        Form::Map(key, of) => {
            Val::Map((0..rng.usize(..2)).map(|_| (random_value(rng, key), random_value(rng, of))).collect())
        }
        Form::Tuple(types) => Val::List(types.iter().map(|of| random_value(rng, of)).collect()),
        Form::Struct(fields) => {
            Val::List(fields.iter().map(|field| random_value(rng, field.content())).collect())
        }
        Form::Enum(variants) => {
            let index = rng.usize(..variants.len());
            Val::Variant(index, variants[index].of.as_ref().map(|of| random_value(rng, of).into()))
        }
    }
}

/// Shows a type, and then all within it.
fn walk(of: &mut Type, show: &mut dyn FnMut(&mut Type)) {
    show(of);
    match &mut of.form {
        Form::Option(of) | Form::Seq(of) => walk(of, show),
        Form::Map(key, of) => [key, of].into_iter().for_each(|of| walk(of, show)),
        Form::Tuple(types) => types.iter_mut().for_each(|of| walk(of, show)),
        Form::Struct(members) | Form::Enum(members) => {
            members.iter_mut().flat_map(|member| &mut member.of).for_each(|of| walk(of, show))
        }
        _ => {}
    }
}

#[derive(Clone, Copy)]
pub enum Change {
    AddField,
    RemoveField,
    RenameField,
    Replace,
    Reorder,
    Alias,
    AddVariant,
    RenameVariant,
    OtherLeaf,
    ToggleOption,
}

impl Change {
    /// No mix of these makes fields look renamed.
    pub const HARMLESS_TOGETHER: [Self; 6] = [
        Self::Reorder,
        Self::Alias,
        Self::AddVariant,
        Self::RenameVariant,
        Self::OtherLeaf,
        Self::ToggleOption,
    ];
}

/// Changes a random struct or enum within `root`, or one of its members.
pub fn change(rng: &mut Rng, root: &mut Type, change: Change) {
    let applies = |of: &Type| match (change, &of.form) {
        (Change::AddField | Change::RemoveField | Change::RenameField, Form::Enum(_)) => false,
        (Change::AddVariant | Change::RenameVariant, Form::Struct(_)) => false,
        (_, Form::Struct(members) | Form::Enum(members)) => !members.is_empty(),
        _ => false,
    };
    let mut count = 0;
    walk(root, &mut |of| count += i32::from(applies(of)));
    let mut left = rng.i32(0..count.max(1));
    walk(root, &mut |of| {
        if applies(of)
            && let Form::Struct(members) | Form::Enum(members) = &mut of.form
        {
            left -= 1;
            if left == -1 {
                change_members(rng, members, change);
            }
        }
    });
}

fn change_members(rng: &mut Rng, members: &mut Vec<Member>, change: Change) {
    let (index, name): (_, Name) = (rng.usize(..members.len()), format!("new{}", rng.u32(..)).leak());
    let member = &mut members[index];
    match (change, member.of.clone()) {
        (Change::AddField | Change::AddVariant, _) => members.insert(
            index,
            Member { name, alias: None, has_default: rng.bool(), of: Some(random_type(rng, 1)) },
        ),
        (Change::RemoveField, _) => drop(members.remove(index)),
        (Change::RenameField | Change::RenameVariant, _) => member.name = name,
        (Change::Reorder, _) => rng.shuffle(members),
        (Change::Alias, _) => (member.alias, member.name) = (member.alias.or(Some(member.name)), name),
        (Change::Replace, old) => {
            let new = random_type(rng, 2);
            // A struct reads as a tuple, which JSON refuses.
            let has = |mut of: Type, is: fn(&Form) -> bool| {
                let mut found = false;
                walk(&mut of, &mut |of| found |= is(&of.form));
                found
            };
            if !(old.is_some_and(|old| has(old, |form| matches!(form, Form::Struct(_))))
                && has(new.clone(), |form| matches!(form, Form::Tuple(_))))
            {
                member.of = Some(new);
            }
        }
        (Change::OtherLeaf, Some(_)) => member.of = Some(random_type(rng, 0)),
        (Change::ToggleOption, Some(Type { form: Form::Option(of), .. })) => member.of = Some(*of),
        (Change::ToggleOption, Some(of)) => member.of = Some(optional(of)),
        (Change::OtherLeaf | Change::ToggleOption, None) => {}
    }
}

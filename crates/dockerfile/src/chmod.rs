//! The value of `--chmod`.

use std::str::FromStr;

const PERMISSIONS: u32 = 0o7777;
const EXECUTE: u32 = 0o111;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid mode `{0}`: expected octal up to 7777, or a symbolic mode such as u=rwX,go=rX")]
pub struct ChmodError(String);

/// An octal or symbolic mode, as chmod(1) reads it with a umask of zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chmod {
    Octal(u32),
    Symbolic(Vec<ChmodAction>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChmodAction {
    /// The bits that belong to the named classes.
    pub who: u32,
    pub operator: char,
    pub bits: u32,
    /// `X`.
    pub search: bool,
    /// For `g=u` and the like, the shift of the class to copy.
    pub copy_from: Option<u32>,
}

impl Chmod {
    /// The mode, if it was given in octal. Only then does it also apply to the parents that a copy creates.
    pub fn octal(&self) -> Option<u32> {
        match *self {
            Self::Octal(mode) => Some(mode),
            Self::Symbolic(_) => None,
        }
    }

    /// The new mode of an entry. Bits above 0o7777 pass through.
    pub fn apply(&self, mode: u32, is_dir: bool) -> u32 {
        let actions = match self {
            Self::Octal(permissions) => return mode & !PERMISSIONS | permissions,
            Self::Symbolic(actions) => actions,
        };
        let searchable = is_dir || mode & EXECUTE != 0;
        actions.iter().fold(mode, |mode, action| {
            let copied = action.copy_from.map_or(0, |shift| (mode >> shift & 0o7) * EXECUTE);
            let search = if action.search && searchable { EXECUTE } else { 0 };
            let bits = (action.bits | copied | search) & action.who;
            match action.operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ => mode & !action.who | bits,
            }
        })
    }
}

impl FromStr for Chmod {
    type Err = ChmodError;

    fn from_str(text: &str) -> Result<Self, ChmodError> {
        let form = if text.starts_with(|c: char| c.is_ascii_digit()) {
            u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= PERMISSIONS).map(Self::Octal)
        } else {
            text.split(',').map(clause).collect::<Option<Vec<_>>>().map(|all| Self::Symbolic(all.concat()))
        };
        form.ok_or_else(|| ChmodError(text.to_owned()))
    }
}

fn clause(text: &str) -> Option<Vec<ChmodAction>> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (classes, rest) = text.split_at(text.find(OPERATORS)?);
    let mut who = if classes.is_empty() { PERMISSIONS } else { 0 };
    for class in classes.chars() {
        who |= match class {
            'u' => 0o4700,
            'g' => 0o2070,
            'o' => 0o1007,
            'a' => PERMISSIONS,
            _ => return None,
        };
    }
    let operators = rest.chars().filter(|character| OPERATORS.contains(character));
    operators
        .zip(rest.split(OPERATORS).skip(1))
        .map(|(operator, letters)| action(who, operator, letters))
        .collect()
}

fn action(who: u32, operator: char, letters: &str) -> Option<ChmodAction> {
    let mut action = ChmodAction { who, operator, bits: 0, search: false, copy_from: None };
    for letter in letters.chars() {
        match letter {
            'r' => action.bits |= 0o444,
            'w' => action.bits |= 0o222,
            'x' => action.bits |= EXECUTE,
            's' => action.bits |= 0o6000,
            't' => action.bits |= 0o1000,
            'X' => action.search = true,
            'u' if letters.len() == 1 => action.copy_from = Some(6),
            'g' if letters.len() == 1 => action.copy_from = Some(3),
            'o' if letters.len() == 1 => action.copy_from = Some(0),
            _ => return None,
        }
    }
    Some(action)
}

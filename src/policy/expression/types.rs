//! The types of the language, as sets, since what an argument holds is known only when a call comes.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Types(u16);

/// Each type's name in an expression, if it has one, and in a message.
const NAMES: [(Types, &str, &str); 11] = [
    (Types::NULL, "null_type", "null"),
    (Types::BOOL, "bool", "true or false"),
    (Types::INT, "int", "an int"),
    (Types::DOUBLE, "double", "a double"),
    (Types::STRING, "string", "a string"),
    (Types::LIST, "list", "a list"),
    (Types::MAP, "map", "a map"),
    (Types::TYPE, "type", "a type"),
    (Types::URL, "", "the result of url()"),
    (Types::EMAIL, "", "the result of email()"),
    (Types::PATH, "", "the result of path()"),
];

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOL: Self = Self(1 << 1);
    pub const INT: Self = Self(1 << 2);
    pub const DOUBLE: Self = Self(1 << 3);
    pub const STRING: Self = Self(1 << 4);
    pub const LIST: Self = Self(1 << 5);
    pub const MAP: Self = Self(1 << 6);
    pub const TYPE: Self = Self(1 << 7);
    pub const URL: Self = Self(1 << 8);
    pub const EMAIL: Self = Self(1 << 9);
    pub const PATH: Self = Self(1 << 10);

    pub const NUMBER: Self = Self::INT.or(Self::DOUBLE);
    pub const CONTAINER: Self = Self::LIST.or(Self::MAP);
    pub const KEY: Self = Self::BOOL.or(Self::INT).or(Self::STRING);
    /// JSON has no integers: each of its numbers is a double.
    pub const JSON: Self = Self::NULL
        .or(Self::BOOL)
        .or(Self::DOUBLE)
        .or(Self::STRING)
        .or(Self::CONTAINER);
    /// Every type but the results of readers, which can be used only through their methods.
    pub const PLAIN: Self = Self::JSON.or(Self::INT).or(Self::TYPE);
    pub const ANY: Self = Self::PLAIN.or(Self::URL).or(Self::EMAIL).or(Self::PATH);

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    pub fn includes(self, other: Self) -> bool {
        self.and(other) == other
    }

    /// In a comparison, integers and doubles are one type.
    pub fn with_numbers_as_one(self) -> Self {
        if self.overlaps(Self::NUMBER) {
            self.or(Self::NUMBER)
        } else {
            self
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .find(|(_, known, _)| *known == name)
            .map(|(types, ..)| *types)
    }

    pub fn in_words(self) -> String {
        if self.includes(Self::JSON) {
            return "a JSON value".into();
        }
        let included = NAMES.iter().filter(|(one, ..)| self.includes(*one));
        included
            .map(|(.., words)| *words)
            .collect::<Vec<_>>()
            .join(" or ")
    }
}

/// What is known of a value when the policy loads.
#[derive(Clone, Copy, Default)]
pub(super) struct ValueShape {
    pub types: Types,
    /// The types of everything in it, at any depth, if it is a list or a map.
    pub inside: Types,
}

impl ValueShape {
    pub const JSON: Self = Self {
        types: Types::JSON,
        inside: Types::JSON,
    };
    pub const STRINGS: Self = Self {
        types: Types::LIST,
        inside: Types::STRING,
    };

    pub fn of(types: Types) -> Self {
        Self {
            types,
            inside: Types::NONE,
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            types: self.types.or(other.types),
            inside: self.inside.or(other.inside),
        }
    }

    /// Returns the shape of a list or a map that holds values of this shape.
    pub fn held_in(self, container: Types) -> Self {
        Self {
            types: container,
            inside: self.types.or(self.inside),
        }
    }

    /// Returns the shape of one of its items, keys or values. Nothing is known of the items of an
    /// empty list.
    pub fn part(self) -> Self {
        let types = if self.inside == Types::NONE {
            Types::ANY
        } else {
            self.inside
        };
        Self {
            types,
            inside: types,
        }
    }
}

//! Where a row of state is kept. Keys have a fixed width, so a caller's text never makes one grow.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// The numbers are part of the store's format. One that is missing here may be an earlier format's,
/// which `state/migration` converts.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum RowKind {
    Applied = 0,
    RegistryChange = 1,
    AppliedPolicy = 2,
    Roster = 3,
    ListBlock = 5,
    Session = 6,
    Invocations = 7,
    Total = 10,
    LatestSession = 11,
    Clock = 13,
    ApprovalCount = 17,
    ApprovalDeadline = 18,
    NextDeadline = 19,
    CallAction = 20,
    ApprovalAction = 21,
    Claim = 22,
    EqualAction = 23,
    EndedClaim = 24,
    Departure = 25,
    Timetable = 26,
    TotalOfSession = 27,
    ForgottenTotals = 28,
    ClosedSession = 29,
    Payment = 32,
    SpentNonce = 33,
    PaymentKey = 34,
    PaymentCount = 35,
    PaidProvider = 38,
    RollingTotal = 40,
    RuleEffects = 41,
    RuleRanking = 42,
    SentPayment = 43,
    KeyOfPayment = 44,
    ForgottenTimes = 45,
    User = 50,
    UserSeq = 51,
    KeyOwner = 52,
    UsersRevision = 53,
    Freeze = 54,
    Listing = 55,
    ListedKey = 56,
    PaymentTerms = 57,
    PaymentPolicyText = 58,
    Owner = 59,
    KeylessListing = 60,
    QueuedNotification = 70,
    NotificationCursor = 71,
    Erasure = 90,
    ArchivedChain = 80,
    RetentionLease = 81,
}

/// A row's place among those of its kind. The rows of one group lie together, in the order of
/// `item`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub group: u128,
    pub item: u64,
}

impl Place {
    /// The place of the row of a kind that has only one.
    pub const ONLY: Self = Self::at(0);

    /// Returns the place with this number, which is usually the seq of the event that made the row.
    pub const fn at(item: u64) -> Self {
        Self { group: 0, item }
    }

    /// Returns the place that is the first 192 bits of the names' hash.
    pub fn named(names: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for name in names {
            hasher.update((name.len() as u32).to_be_bytes());
            hasher.update(name);
        }
        let digest: [u8; 32] = hasher.finalize().into();
        let (group, rest) = digest.split_first_chunk().unwrap_or((&[0; 16], &[]));
        let item = rest.first_chunk().copied().unwrap_or_default();
        Self {
            group: u128::from_be_bytes(*group),
            item: u64::from_be_bytes(item),
        }
    }

    /// Returns the place of another row of the same group.
    pub fn with_item(self, item: u64) -> Self {
        Self { item, ..self }
    }

    /// Returns the place that follows this one, in its group or in the next.
    pub(super) fn next(self) -> Option<Self> {
        match self.item.checked_add(1) {
            Some(item) => Some(self.with_item(item)),
            None => Some(Self {
                group: self.group.checked_add(1)?,
                item: 0,
            }),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (group, item) = text.split_once('.')?;
        Some(Self {
            group: u128::from_str_radix(group, 16).ok()?,
            item: u64::from_str_radix(item, 16).ok()?,
        })
    }
}

/// A place is written as its group and its item in hex, joined by a dot.
impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{:x}.{:x}", self.group, self.item))
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("is not a place"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub kind: u8,
    pub place: Place,
}

impl Key {
    /// Returns the key as a page holds it: three numbers in hex, joined by dots.
    pub fn text(self) -> String {
        format!(
            "{:x}.{:x}.{:x}",
            self.kind, self.place.group, self.place.item
        )
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, place) = text.split_once('.')?;
        Some(Self {
            kind: u8::from_str_radix(kind, 16).ok()?,
            place: Place::parse(place)?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    /// Returns the next number in this direction, or `None` past either end.
    pub fn step(self, number: u64) -> Option<u64> {
        if self == Self::Up {
            number.checked_add(1)
        } else {
            number.checked_sub(1)
        }
    }

    pub fn comes_before<T: Ord>(self, a: &T, b: &T) -> bool {
        if self == Self::Up { a < b } else { a > b }
    }
}

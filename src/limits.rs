//! The stated limits. Past each, the answer is a quick, typed refusal. `docs/limits.md` lists them.

const MIB: usize = 1 << 20;

pub const REQUEST_BYTES: usize = MIB;
pub const PAYMENT_REQUEST_BYTES: usize = 2 * MIB;
pub const ANSWER_BYTES: usize = 64 * MIB;
pub const EVENT_BYTES: usize = 16 * MIB;
/// The size of a receipt, a capsule or a configuration, each of which is read whole.
pub const DOCUMENT_BYTES: usize = 16 * MIB;
pub const MEMORY_CHAIN_BYTES: usize = 256 * MIB;

/// The levels of nesting in a tool's input or output.
pub const PAYLOAD_DEPTH: usize = 2_000;
/// A request wraps its payload in one more object.
pub const REQUEST_DEPTH: usize = PAYLOAD_DEPTH + 1;
pub const BUNDLE_DEPTH: usize = 2_048;

pub const OUTBOX_RECORDS: usize = 10_000;
pub const OUTBOX_BYTES: usize = 64 * MIB;
/// How many requests for approval a client remembers, so that it announces each once.
pub const REMEMBERED_APPROVALS: usize = 10_000;

/// How many pending approvals one answer lists, oldest first.
pub const INBOX_ENTRIES: usize = 200;
pub const PAGE_ENTRIES: usize = 200;
/// A page ends with the entry that takes it past this size.
pub const PAGE_BYTES: usize = 4 * MIB;

/// The size of one user's requests that a gate has begun to read and not yet answered. The next
/// limit is the same for all users together.
pub const BODY_BYTES_OF_A_USER: usize = 32 * MIB;
pub const BODY_BYTES_IN_FLIGHT: usize = 256 * MIB;
/// The size of one user's answers that are being made or are yet to be read. The largest answer
/// fits beside a few pages.
pub const ANSWER_BYTES_OF_A_USER: usize = 96 * MIB;
/// The size of all the answers that are being made.
pub const ANSWER_BYTES_IN_FLIGHT: usize = 256 * MIB;
/// How many requests may wait for room under one of the limits above, and for how long.
pub const WAITING_REQUESTS: usize = 4_096;
pub const WAIT_FOR_ROOM_MS: u32 = 10_000;
/// How far a user's records may go past `bytesPerMinute` and still be kept whole.
pub const RECORD_OVERDRAFT_BYTES: usize = 1_024 * MIB;
/// The size of the events that are read in a minute, to verify or search them, for a key with no
/// right to read everything.
pub const SCANNED_BYTES_A_MINUTE: u64 = 256 << 20;

/// The size of a label, a reference or a reason.
pub const TEXT_BYTES: usize = 4_096;
pub const CONTEXT_BYTES: usize = 256 << 10;
pub const USERS_SHARING_A_SESSION: usize = 100;
pub const RECORDS_FOR_A_CHECK: u32 = 16;
pub const PENDING_APPROVALS_OF_AN_AGENT: u64 = 10_000;

pub const KEYS_OF_A_USER: usize = 16;
pub const USER_EMAIL_BYTES: usize = 254;
/// The size of the `agents` of a user who is made or changed at run time, as JSON.
pub const USER_AGENTS_BYTES: usize = 16 << 10;
pub const FREEZE_REASON_BYTES: usize = 4_096;

pub const EXPRESSION_CHARS: usize = 4_096;
pub const EXPRESSION_DEPTH: usize = 64;
/// The work of all the rules on one call.
pub const CHECK_STEPS: usize = 1 << 24;
pub const POLICY_RULES: usize = 10_000;
/// How many of a rule's totals a read lists, taking the fullest. All of its totals are enforced.
pub const TOTALS_SHOWN_OF_A_RULE: usize = 100;
/// How often one step of a policy's test may repeat its call.
pub const TEST_STEP_TIMES: u32 = 100_000;

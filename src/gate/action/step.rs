//! Every move that an action can make. Nothing here reads the state or the clock, and no match has a `_` arm,
//! so a new phase or input does not compile until each of its cases is decided.

use super::{Action, End, Phase, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A check or a payment request asks for the right to run.
    Claim(Claimant),
    /// Someone who is entitled to vote casts a ballot.
    Vote(Ballot),
    Withdraw,
    /// Time has passed, or the policy or the users have changed.
    Tick,
    /// The holder of the claim says that it never used the grant.
    Release,
    /// The tool has stopped part of the way.
    Pause,
    /// The tool's outcome arrives.
    Record,
    /// The gate's attempt to send a payment has ended.
    Report(Sent),
    /// An administrator says what became of a payment.
    Settle,
}

/// How a request came to this action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimant {
    /// It has the random claim, or the idempotency key, under which the action was granted.
    Holder,
    /// It has the same `callRef`, which someone else could have chosen.
    Reference,
    /// It names this approval in `waitedFor`, or is an x402 payment that shares approvals.
    Waiter,
    /// It names this approval in `approvalId`, so it may run under no other.
    Resumer,
    /// It only has the same arguments, or is the same payment request.
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ballot {
    /// An approving vote after which more are needed.
    Approve,
    /// The approving vote that completes every quorum.
    Complete,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    Executed,
    /// This attempt is sure to have started nothing.
    Refused,
    Unknown,
}

/// What limits and rules make of a request. The action's own charges are left out, and a paused call is not asked
/// about again while the approval that it used suffices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ruling {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// What is true at the moment of a step. With the default, nothing holds the action back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// Nothing may start, whatever the ruling: the gate is frozen, payments are halted, or the caller refuses.
    pub is_stopped: bool,
    pub ruling: Ruling,
    /// The approval's deadline has come.
    pub is_overdue: bool,
    /// The approval was asked for under another rule or with other links, or too few of its votes still count.
    pub is_outdated: bool,
    /// An attempt to send the payment is under way.
    pub is_in_flight: bool,
}

/// One event for the chain. The operation gives it its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// People are asked.
    Asked,
    /// The request is denied, either for good or until people approve.
    Denied,
    /// The action is charged, and uses its approval if it has one.
    Granted,
    Voted,
    Resolved,
    Withdrawn,
    /// The gate withdraws a request that its call no longer needs, so that nobody can resume it.
    Dropped,
    Expired,
    Outdated,
    Released,
    Paused,
    Resumed,
    /// The call gets its outcome. If it was released, it is charged again.
    Recorded,
    /// A further record is kept, and changes nothing.
    Repeated,
    /// Another attempt to send the payment is announced.
    Resent,
    /// The payment was made. If it was taken as refused, it is charged again.
    Executed,
    Refused,
    /// An attempt has ended with no sure answer.
    LostTrack,
    Collected,
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The caller may run the tool or pay, or the gate may send the payment.
    Run,
    Deny(Hold),
    /// The caller gets the receipt of a payment that has been made.
    Receipt,
    /// This action has no say in the request. The next candidate is asked, and last of all a new
    /// action.
    Pass,
    /// The input is accepted, or had already been accepted.
    Accepted,
    /// The input does not fit the action, and changes nothing.
    Refuse(Misstep),
}

/// What keeps a request from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// A stop or the ruling denies the request, and supplies its own code and reason.
    Policy,
    Pending,
    Rejected,
    Expired,
    Withdrawn,
    Used,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misstep {
    /// The claim or the nonce has been used already.
    Spent,
    /// The approval that the request must run by no longer suffices.
    Outdated,
    InFlight,
    /// The action is in no phase that takes this input.
    WrongPhase,
}

type Step = (&'static [Effect], Reply);

const NOTHING_TO_DO: Step = (&[], Reply::Accepted);
const PASS: Step = (&[], Reply::Pass);
const SPENT: Step = (&[], Reply::Refuse(Misstep::Spent));
const IN_FLIGHT: Step = (&[], Reply::Refuse(Misstep::InFlight));
const WRONG_PHASE: Step = (&[], Reply::Refuse(Misstep::WrongPhase));

/// Returns the events that the input adds, in order, and the answer to whoever gave it.
pub fn step<T>(action: &Action<T>, input: Input, facts: &Facts) -> Step {
    use Phase::*;
    let is_tool = action.subject == Subject::Tool;
    // A deadline binds from its instant on, whether or not its event is written yet.
    let has_lapsed = action.phase.is_open() && facts.is_overdue;
    let phase = if has_lapsed {
        Ended(End::Expired { is_told: false })
    } else {
        action.phase
    };
    let accept = |effects| (effects, Reply::Accepted);
    match input {
        Input::Claim(claimant) => claim(action.subject, phase, claimant, facts),
        Input::Vote(ballot) => match (phase, ballot) {
            (Asked, Ballot::Approve) => accept(&[Effect::Voted][..]),
            (Asked, Ballot::Complete | Ballot::Reject) => {
                accept(&[Effect::Voted, Effect::Resolved])
            }
            (
                New | Approved | Granted | Paused | Resumed | Released | Sending | Unknown
                | Uncollected | Done | Ended(_),
                Ballot::Approve | Ballot::Complete | Ballot::Reject,
            ) => WRONG_PHASE,
        },
        Input::Withdraw if phase.is_open() => accept(&[Effect::Withdrawn]),
        Input::Withdraw => WRONG_PHASE,
        Input::Tick if has_lapsed => accept(&[Effect::Expired]),
        Input::Tick if phase.is_open() && facts.is_outdated => accept(&[Effect::Outdated]),
        Input::Tick => NOTHING_TO_DO,

        // A payment's receipt can be used outside the gate, so no caller's report can take it back.
        Input::Release | Input::Pause | Input::Record if !is_tool => WRONG_PHASE,
        Input::Release => match phase {
            // If the release overtakes its check, the claim is ended so that the check gets no
            // grant.
            New | Granted => accept(&[Effect::Released]),
            // Part of the tool has run, so it keeps its charges.
            Resumed => accept(&[Effect::Paused]),
            Asked | Approved | Paused | Released | Done | Ended(_) => NOTHING_TO_DO,
            Sending | Unknown | Uncollected => WRONG_PHASE,
        },
        Input::Pause => match phase {
            Granted | Resumed => accept(&[Effect::Paused]),
            Paused | Done => NOTHING_TO_DO,
            New | Asked | Approved | Released | Sending | Unknown | Uncollected | Ended(_) => {
                WRONG_PHASE
            }
        },
        Input::Record => match phase {
            Granted | Paused | Resumed | Released => accept(&[Effect::Recorded]),
            Done => accept(&[Effect::Repeated]),
            New | Asked | Approved | Sending | Unknown | Uncollected | Ended(_) => WRONG_PHASE,
        },

        Input::Report(_) | Input::Settle if is_tool => WRONG_PHASE,
        Input::Report(sent) => match phase {
            Sending | Unknown => match sent {
                Sent::Executed => accept(&[Effect::Executed]),
                Sent::Refused if phase == Sending => accept(&[Effect::Refused]),
                // The refusal of a later attempt says nothing of the earlier ones.
                Sent::Refused | Sent::Unknown => accept(&[Effect::LostTrack]),
            },
            // The executor's report of a payment overrules an administrator who settled it as
            // unpaid.
            Ended(End::Refused) if sent == Sent::Executed => accept(&[Effect::Executed]),
            Uncollected | Done | Ended(End::Refused) => NOTHING_TO_DO,
            New | Asked | Approved | Granted | Paused | Resumed | Released | Ended(_) => {
                WRONG_PHASE
            }
        },
        Input::Settle => match phase {
            Sending | Unknown if facts.is_in_flight => IN_FLIGHT,
            Sending | Unknown | Uncollected => accept(&[Effect::Settled]),
            New | Asked | Approved | Granted | Paused | Resumed | Released | Done | Ended(_) => {
                WRONG_PHASE
            }
        },
    }
}

/// What the action's phase alone allows a request, before stops and denials are considered.
enum Standing {
    /// The request may run, and adds these events.
    Entitled(&'static [Effect]),
    /// The request gets this step, unless a stop or the policy denies it anyway.
    Short(Step),
    /// The request gets this step whatever the policy says, since the step starts nothing.
    Final(Step),
}

/// This is the only place that grants the right to run. A first grant, a repeat, a resumed tool and
/// a resent payment all pass the same stops, and a stop spends nothing.
fn claim(subject: Subject, phase: Phase, claimant: Claimant, facts: &Facts) -> Step {
    let standing = match subject {
        Subject::Tool => standing_of_call(phase, claimant, facts),
        Subject::Payment => standing_of_payment(phase, claimant, facts),
    };
    let is_barred = facts.is_stopped || facts.ruling == Ruling::Deny;
    // A payment that has its receipt is not decided a second time.
    let is_decided = subject == Subject::Payment && !matches!(phase, Phase::New | Phase::Approved);
    match standing {
        Standing::Final(step) => step,
        Standing::Entitled(_) | Standing::Short(_) if is_barred && is_decided => {
            (&[], Reply::Deny(Hold::Policy))
        }
        Standing::Entitled(_) | Standing::Short(_) if is_barred => denied(Hold::Policy),
        Standing::Short(step) => step,
        Standing::Entitled(effects) => (effects, Reply::Run),
    }
}

fn denied(hold: Hold) -> Step {
    (&[Effect::Denied], Reply::Deny(hold))
}

fn standing_of_new(facts: &Facts) -> Standing {
    match facts.ruling {
        Ruling::Ask => {
            Standing::Short((&[Effect::Asked, Effect::Denied], Reply::Deny(Hold::Pending)))
        }
        Ruling::Allow | Ruling::Deny => Standing::Entitled(&[Effect::Granted]),
    }
}

/// An approval is used up even by a call that no longer needs it. Left open, it could run the call again.
fn standing_of_approved(facts: &Facts) -> Standing {
    if facts.ruling == Ruling::Ask && facts.is_outdated {
        Standing::Short((&[Effect::Outdated], Reply::Pass))
    } else {
        Standing::Entitled(&[Effect::Granted])
    }
}

fn standing_of_call(phase: Phase, claimant: Claimant, facts: &Facts) -> Standing {
    use Claimant::*;
    use Standing::*;
    let needs_approval = facts.ruling == Ruling::Ask;
    let is_outdated = needs_approval && facts.is_outdated;
    // A resumer hears what became of its approval even if a limit would deny the call, as its own use may have
    // filled that limit.
    let tell_resumer = |step| {
        if facts.is_stopped {
            Short(step)
        } else {
            Final(step)
        }
    };
    // Whoever used the approval may have run this very call, so a waiter asks again or does not run.
    let tell_waiter = |hold| Short(if needs_approval { PASS } else { denied(hold) });
    let must_ask_afresh = |effects| (effects, Reply::Refuse(Misstep::Outdated));
    match phase {
        Phase::New => standing_of_new(facts),
        Phase::Asked => match claimant {
            Resumer => tell_resumer(denied(Hold::Pending)),
            Waiter => tell_waiter(Hold::Pending),
            Holder | Reference | Equal if is_outdated => Short((&[Effect::Outdated], Reply::Pass)),
            Holder | Reference | Equal if needs_approval => Short(denied(Hold::Pending)),
            Holder | Reference | Equal => Short((&[Effect::Dropped], Reply::Pass)),
        },
        Phase::Approved => match claimant {
            Resumer if is_outdated => Short(must_ask_afresh(&[Effect::Outdated][..])),
            Waiter => Short(PASS),
            Resumer | Holder | Reference | Equal => standing_of_approved(facts),
        },
        Phase::Granted | Phase::Resumed => match claimant {
            Holder => Entitled(&[]),
            // A late copy of the waiter's first check was allowed without asking, and the approval
            // may have run the call too.
            Waiter => Final(SPENT),
            Reference | Resumer | Equal => Final(PASS),
        },
        Phase::Paused => match claimant {
            Reference if needs_approval => standing_of_new(facts),
            Reference => Entitled(&[Effect::Resumed]),
            // This is a late copy of the check under which the tool has run already.
            Holder => Final(SPENT),
            Waiter | Resumer | Equal => Final(PASS),
        },
        Phase::Released
        | Phase::Sending
        | Phase::Unknown
        | Phase::Uncollected
        | Phase::Done
        | Phase::Ended(End::Denied | End::Held | End::Refused) => match claimant {
            Holder => Final(SPENT),
            Reference | Waiter | Resumer | Equal => Final(PASS),
        },
        // A rule can stop asking by itself, as when its window moves on. A person's rejection still
        // stands after that.
        Phase::Ended(End::Rejected) => match claimant {
            Resumer => tell_resumer(denied(Hold::Rejected)),
            Waiter => Short(PASS),
            Holder | Reference | Equal => Short(denied(Hold::Rejected)),
        },
        Phase::Ended(End::Withdrawn { is_told }) => match claimant {
            Resumer => tell_resumer(denied(Hold::Withdrawn)),
            Holder | Reference | Equal if is_told || is_outdated => Short(PASS),
            Holder | Reference | Equal | Waiter => Short(denied(Hold::Withdrawn)),
        },
        Phase::Ended(End::Expired { is_told }) => match claimant {
            Resumer => tell_resumer(denied(Hold::Expired)),
            Waiter => tell_waiter(Hold::Expired),
            Holder | Reference | Equal if is_told || is_outdated || !needs_approval => Short(PASS),
            Holder | Reference | Equal => Short(denied(Hold::Expired)),
        },
        Phase::Ended(End::Outdated) => match claimant {
            Resumer => tell_resumer(must_ask_afresh(&[])),
            Waiter => tell_waiter(Hold::Expired),
            Holder | Reference | Equal => Short(PASS),
        },
        Phase::Ended(End::Used) => match claimant {
            Resumer => tell_resumer(denied(Hold::Used)),
            Waiter => tell_waiter(Hold::Used),
            Holder | Reference | Equal => Short(PASS),
        },
    }
}

/// A payment request has a nonce, so it is spent once it has ended. A tool call in the same phase
/// would be decided afresh.
fn standing_of_payment(phase: Phase, claimant: Claimant, facts: &Facts) -> Standing {
    use Standing::*;
    let is_holder = claimant == Claimant::Holder;
    let is_waiter = claimant == Claimant::Waiter;
    let is_needless = is_waiter && facts.ruling == Ruling::Allow;
    match phase {
        Phase::New => standing_of_new(facts),
        Phase::Asked if facts.is_outdated => Final((&[Effect::Outdated], Reply::Pass)),
        // Every equal x402 payment meets this approval, so it must not outrank the present policy.
        Phase::Asked if is_needless => Short((&[Effect::Dropped], Reply::Pass)),
        Phase::Asked if is_waiter => Short((&[], Reply::Deny(Hold::Pending))),
        Phase::Asked => Final((&[], Reply::Deny(Hold::Pending))),
        Phase::Approved => standing_of_approved(facts),
        Phase::Granted if is_holder => Entitled(&[]),
        Phase::Sending | Phase::Unknown if facts.is_in_flight => Final(IN_FLIGHT),
        Phase::Sending | Phase::Unknown => Entitled(&[Effect::Resent]),
        Phase::Uncollected => Final((&[Effect::Collected], Reply::Receipt)),
        Phase::Done if is_holder => Final((&[], Reply::Receipt)),
        Phase::Ended(End::Held | End::Outdated) => Final(PASS),
        Phase::Ended(End::Rejected) => Final((&[], Reply::Deny(Hold::Rejected))),
        Phase::Ended(End::Expired { is_told: false }) if is_needless => Short(PASS),
        // A payment that shares an equal one's approval is told only once that it has ended.
        Phase::Ended(End::Expired { is_told: false }) if is_waiter => Short(denied(Hold::Expired)),
        Phase::Ended(End::Withdrawn { is_told: false }) if is_waiter => {
            Short(denied(Hold::Withdrawn))
        }
        Phase::Granted
        | Phase::Paused
        | Phase::Resumed
        | Phase::Released
        | Phase::Done
        | Phase::Ended(
            End::Denied | End::Used | End::Expired { .. } | End::Withdrawn { .. } | End::Refused,
        ) => Final(SPENT),
    }
}

//! Every case of `step`: each subject, phase, input and set of facts, with what it must give.
//!
//! The answers are written down, and each case takes the first line that covers it. A line is
//!
//! ```text
//! subjects | phases | inputs | facts | events | reply
//! ```
//!
//! where `*` is any, and `-` is no event. Of the facts, `allow`, `ask` and `deny` are rulings. A line covers a
//! case if all the facts that it names hold, and `a/b` holds if either does.

use super::*;

const TABLE: &str = "
# Past its deadline, an open request is as one that has expired and told nobody.
*       | Asked Approved | Tick                   | overdue                | Expired       | Accepted
*       | Asked Approved | Approve Complete Reject Withdraw | overdue      | -             | WrongPhase
Payment | Asked Approved | Waiter                 | overdue stopped/deny   | -             | Policy
Payment | Asked Approved | Waiter                 | overdue allow          | -             | Pass
Payment | Asked Approved | Waiter                 | overdue                | Denied        | Expired
Payment | Asked Approved | any-claim              | overdue                | -             | Spent
Tool    | Asked Approved | any-claim              | overdue stopped        | Denied        | Policy
Tool    | Asked Approved | Resumer                | overdue                | Denied        | Expired
Tool    | Asked Approved | any-claim              | overdue deny           | Denied        | Policy
Tool    | Asked Approved | Waiter                 | overdue allow          | Denied        | Expired
Tool    | Asked Approved | Waiter                 | overdue ask            | -             | Pass
Tool    | Asked Approved | any-claim              | overdue allow/outdated | -             | Pass
Tool    | Asked Approved | any-claim              | overdue ask            | Denied        | Expired

# A first request.
*       | New            | any-claim              | stopped/deny           | Denied        | Policy
*       | New            | any-claim              | ask                    | Asked Denied  | Pending
*       | New            | any-claim              | allow                  | Granted       | Run

# A call that people have been asked about. A stop leaves the approval as it is.
Tool    | any-request    | any-claim              | stopped                | Denied        | Policy
Tool    | Asked          | Resumer                | *                      | Denied        | Pending
Tool    | Rejected       | Resumer                | *                      | Denied        | Rejected
Tool    | Expired ExpiredTold     | Resumer       | *                      | Denied        | Expired
Tool    | Withdrawn WithdrawnTold | Resumer       | *                      | Denied        | Withdrawn
Tool    | Used           | Resumer                | *                      | Denied        | Used
Tool    | Outdated       | Resumer                | *                      | -             | Outdated
Tool    | any-request    | any-claim              | deny                   | Denied        | Policy
Tool    | Approved       | Resumer                | ask outdated           | Outdated      | Outdated
Tool    | Approved       | Resumer                | *                      | Granted       | Run

Tool    | Withdrawn WithdrawnTold | Waiter        | *                      | Denied        | Withdrawn
Tool    | Asked          | Waiter                 | allow                  | Denied        | Pending
Tool    | Expired ExpiredTold Outdated | Waiter   | allow                  | Denied        | Expired
Tool    | Used           | Waiter                 | allow                  | Denied        | Used
Tool    | any-request    | Waiter                 | *                      | -             | Pass

Tool    | Asked Approved | any-claim              | ask outdated           | Outdated      | Pass
Tool    | Asked          | any-claim              | ask                    | Denied        | Pending
Tool    | Asked          | any-claim              | allow                  | Dropped       | Pass
Tool    | Approved       | any-claim              | *                      | Granted       | Run
Tool    | Rejected       | any-claim              | *                      | Denied        | Rejected
Tool    | Expired Withdrawn | any-claim           | ask outdated           | -             | Pass
Tool    | Expired        | any-claim              | ask                    | Denied        | Expired
Tool    | Withdrawn      | any-claim              | *                      | Denied        | Withdrawn
Tool    | any-request    | any-claim              | *                      | -             | Pass

# A call that has been granted. A repeat meets every stop, and is not charged again.
Tool    | Granted Resumed | Holder                | stopped/deny           | Denied        | Policy
Tool    | Paused         | Reference              | stopped/deny           | Denied        | Policy
Tool    | Granted Resumed | Holder                | *                      | -             | Run
Tool    | Paused         | Reference              | ask                    | Asked Denied  | Pending
Tool    | Paused         | Reference              | *                      | Resumed       | Run
Tool    | Granted Resumed | Waiter                | *                      | -             | Spent
Tool    | *              | Holder                 | *                      | -             | Spent
Tool    | *              | any-claim              | *                      | -             | Pass

# A payment request that is sent again.
Payment | Asked          | any-claim              | outdated               | Outdated      | Pass
Payment | Asked          | Waiter                 | stopped/deny           | -             | Policy
Payment | Asked          | Waiter                 | allow                  | Dropped       | Pass
Payment | Asked          | any-claim              | *                      | -             | Pending
Payment | Approved       | any-claim              | stopped/deny           | Denied        | Policy
Payment | Approved       | any-claim              | ask outdated           | Outdated      | Pass
Payment | Approved       | any-claim              | *                      | Granted       | Run
Payment | Rejected       | any-claim              | *                      | -             | Rejected
Payment | Expired Withdrawn | Waiter              | stopped/deny           | -             | Policy
Payment | Expired        | Waiter                 | allow                  | -             | Pass
Payment | Expired        | Waiter                 | *                      | Denied        | Expired
Payment | Withdrawn      | Waiter                 | *                      | Denied        | Withdrawn
Payment | Held Outdated  | any-claim              | *                      | -             | Pass
Payment | Granted        | Holder                 | stopped/deny           | -             | Policy
Payment | Granted        | Holder                 | *                      | -             | Run
Payment | Sending Unknown | any-claim             | in-flight              | -             | InFlight
Payment | Sending Unknown | any-claim             | stopped/deny           | -             | Policy
Payment | Sending Unknown | any-claim             | *                      | Resent        | Run
Payment | Uncollected    | any-claim              | *                      | Collected     | Receipt
Payment | Done           | Holder                 | *                      | -             | Receipt
Payment | *              | any-claim              | *                      | -             | Spent

# People, and time.
*       | Asked          | Approve                | *                      | Voted         | Accepted
*       | Asked          | Complete Reject        | *                      | Voted Resolved | Accepted
*       | Asked Approved | Withdraw               | *                      | Withdrawn     | Accepted
*       | *              | Approve Complete Reject Withdraw | *            | -             | WrongPhase
*       | Asked Approved | Tick                   | outdated               | Outdated      | Accepted
*       | *              | Tick                   | *                      | -             | Accepted

# What a tool's caller reports. No stop keeps the record from being true.
Tool    | New Granted    | Release                | *                      | Released      | Accepted
Tool    | Resumed        | Release                | *                      | Paused        | Accepted
Tool    | any-request Paused Released Done Denied Held Refused | Release | * | -           | Accepted
Tool    | Granted Resumed | Pause                 | *                      | Paused        | Accepted
Tool    | Paused Done    | Pause                  | *                      | -             | Accepted
Tool    | Granted Paused Resumed Released | Record | *                     | Recorded      | Accepted
Tool    | Done           | Record                 | *                      | Repeated      | Accepted
*       | *              | Release Pause Record   | *                      | -             | WrongPhase

# What comes of sending a payment.
Payment | Sending Unknown Refused | SentExecuted  | *                      | Executed      | Accepted
Payment | Sending        | SentRefused            | *                      | Refused       | Accepted
Payment | Sending Unknown | SentRefused SentUnknown | *                    | LostTrack     | Accepted
Payment | Uncollected Done Refused | SentExecuted SentRefused SentUnknown | * | -          | Accepted
Payment | Sending Unknown | Settle                | in-flight              | -             | InFlight
Payment | Sending Unknown Uncollected | Settle    | *                      | Settled       | Accepted
*       | *              | SentExecuted SentRefused SentUnknown Settle | * | -             | WrongPhase
";

const ANY_CLAIM: &str = "Holder Reference Waiter Resumer Equal";
const ANY_REQUEST: &str =
    "Asked Approved Rejected Expired ExpiredTold Withdrawn WithdrawnTold Outdated Used";

const PHASES: [(&str, Phase); 21] = [
    ("New", Phase::New),
    ("Asked", Phase::Asked),
    ("Approved", Phase::Approved),
    ("Granted", Phase::Granted),
    ("Paused", Phase::Paused),
    ("Resumed", Phase::Resumed),
    ("Released", Phase::Released),
    ("Sending", Phase::Sending),
    ("Unknown", Phase::Unknown),
    ("Uncollected", Phase::Uncollected),
    ("Done", Phase::Done),
    ("Denied", Phase::Ended(End::Denied)),
    ("Held", Phase::Ended(End::Held)),
    ("Used", Phase::Ended(End::Used)),
    ("Rejected", Phase::Ended(End::Rejected)),
    ("Expired", Phase::Ended(End::Expired { is_told: false })),
    ("ExpiredTold", Phase::Ended(End::Expired { is_told: true })),
    ("Withdrawn", Phase::Ended(End::Withdrawn { is_told: false })),
    (
        "WithdrawnTold",
        Phase::Ended(End::Withdrawn { is_told: true }),
    ),
    ("Outdated", Phase::Ended(End::Outdated)),
    ("Refused", Phase::Ended(End::Refused)),
];

const INPUTS: [(&str, Input); 17] = [
    ("Holder", Input::Claim(Claimant::Holder)),
    ("Reference", Input::Claim(Claimant::Reference)),
    ("Waiter", Input::Claim(Claimant::Waiter)),
    ("Resumer", Input::Claim(Claimant::Resumer)),
    ("Equal", Input::Claim(Claimant::Equal)),
    ("Approve", Input::Vote(Ballot::Approve)),
    ("Complete", Input::Vote(Ballot::Complete)),
    ("Reject", Input::Vote(Ballot::Reject)),
    ("Withdraw", Input::Withdraw),
    ("Tick", Input::Tick),
    ("Release", Input::Release),
    ("Pause", Input::Pause),
    ("Record", Input::Record),
    ("SentExecuted", Input::Report(Sent::Executed)),
    ("SentRefused", Input::Report(Sent::Refused)),
    ("SentUnknown", Input::Report(Sent::Unknown)),
    ("Settle", Input::Settle),
];

/// Returns every set of facts, each with the table's words for the facts that hold.
fn all_facts() -> Vec<(Vec<&'static str>, Facts)> {
    let mut all = Vec::new();
    for (word, ruling) in [
        ("allow", Ruling::Allow),
        ("ask", Ruling::Ask),
        ("deny", Ruling::Deny),
    ] {
        for bits in 0..16 {
            let holds = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let [is_stopped, is_overdue, is_outdated, is_in_flight] = holds;
            let flags = ["stopped", "overdue", "outdated", "in-flight"]
                .into_iter()
                .zip(holds);
            let words = flags
                .filter(|(_, holds)| *holds)
                .map(|(word, _)| word)
                .chain([word])
                .collect();
            all.push((
                words,
                Facts {
                    is_stopped,
                    ruling,
                    is_overdue,
                    is_outdated,
                    is_in_flight,
                },
            ));
        }
    }
    all
}

/// Formats a step as the table's last two columns.
fn written((effects, reply): (&[Effect], Reply)) -> [String; 2] {
    let effects: Vec<String> = effects.iter().map(|effect| format!("{effect:?}")).collect();
    let reply = match reply {
        Reply::Deny(hold) => format!("{hold:?}"),
        Reply::Refuse(misstep) => format!("{misstep:?}"),
        other => format!("{other:?}"),
    };
    [
        if effects.is_empty() {
            "-".into()
        } else {
            effects.join(" ")
        },
        reply,
    ]
}

fn names(column: &str, name: &str) -> bool {
    column == "*" || column.split(' ').any(|word| word == name)
}

fn all_hold(column: &str, facts: &[&str]) -> bool {
    column == "*"
        || column
            .split(' ')
            .all(|either| either.split('/').any(|word| facts.contains(&word)))
}

#[test]
fn every_case_gives_what_the_table_says() {
    let table = TABLE
        .replace("any-claim", ANY_CLAIM)
        .replace("any-request", ANY_REQUEST);
    let lines: Vec<Vec<&str>> = table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    let mut unused: Vec<_> = lines.iter().collect();
    for (subject_name, subject) in [("Tool", Subject::Tool), ("Payment", Subject::Payment)] {
        for (phase_name, phase) in PHASES {
            for (input_name, input) in INPUTS {
                for (words, facts) in all_facts() {
                    let case = format!("{subject_name} | {phase_name} | {input_name} | {words:?}");
                    let covers = |line: &&Vec<&str>| {
                        names(line[0], subject_name)
                            && names(line[1], phase_name)
                            && names(line[2], input_name)
                            && all_hold(line[3], &words)
                    };
                    let line = lines
                        .iter()
                        .find(covers)
                        .unwrap_or_else(|| panic!("no line covers {case}"));
                    assert_eq!(
                        written(step(&Action::bare(subject, phase), input, &facts)),
                        line[4..],
                        "{case}"
                    );
                    unused.retain(|other| *other != line);
                }
            }
        }
    }
    assert!(unused.is_empty(), "no case reaches {unused:?}");
}

#[test]
fn nothing_runs_past_a_stop_or_a_denial_and_nothing_is_spent_on_one() {
    let barred = || {
        all_facts()
            .into_iter()
            .filter(|(_, facts)| facts.is_stopped || facts.ruling == Ruling::Deny)
    };
    for subject in [Subject::Tool, Subject::Payment] {
        for (_, phase) in PHASES {
            for (_, input) in INPUTS {
                for (_, facts) in barred() {
                    let (effects, reply) = step(&Action::bare(subject, phase), input, &facts);
                    let spending = [
                        Effect::Granted,
                        Effect::Asked,
                        Effect::Resumed,
                        Effect::Resent,
                    ];
                    let spends = effects.iter().any(|effect| spending.contains(effect));
                    assert!(
                        reply != Reply::Run && !spends,
                        "{subject:?} {phase:?} {input:?} {facts:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_row_keeps_every_phase() {
    for (_, phase) in PHASES {
        assert_eq!(
            serde_json::from_value::<Phase>(serde_json::to_value(phase).unwrap()).unwrap(),
            phase
        );
    }
}

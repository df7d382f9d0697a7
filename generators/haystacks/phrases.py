"""The wording of the working notes. Any edit here changes every row made from them."""

from ..names import CODE_ANIMALS, CODE_MINERALS, PEOPLE, PLACES, listed

# Notes take these people and places; evidence takes the others, which look just the same.
_PEOPLE = PEOPLE[::2]

SLOTS = {
    "person": _PEOPLE[::2],
    "other": _PEOPLE[1::2],
    "place": PLACES[::23],
    "code": [f"{CODE_MINERALS[n % 31]}-{CODE_ANIMALS[n % 29]}-{1000 + n * 3517 % 9000}" for n in range(160)],
    "day": listed("Monday, Tuesday, Wednesday, Thursday, Friday"),
    "month": listed("January, February, March, April, May, June, July, August, September, October, November"),
    "few": listed("two, three, four, five, six, seven, eight, nine, ten, twelve"),
    "many": [str(n) for n in range(14, 90)],
    "money": [f"{n:,}" for n in range(250, 9000, 150)],
    "span": listed("days, weeks, working days"),
    "when": listed(
        """this morning, late yesterday, last week, before lunch, over the weekend, earlier this month,
        after the last review, at the start of the shift, just before closing, during the spot check"""
    ),
    "soon": listed(
        """before the next review, by the end of the week, early next month, before the audit,
        within ten days, ahead of the handover, before the holidays, by the end of the quarter,
        as soon as possible"""
    ),
    "team": listed(
        """the finance team, the night shift, the front desk, the planning group, the support team,
        the safety committee, the purchasing office, the regional office, the training group,
        the legal team"""
    ),
    "paper": listed(
        """checklist, cost estimate, risk register, rota, progress report, work order, meeting summary,
        handover sheet, timeline, inspection form, budget request, test plan"""
    ),
    "reason": listed(
        """two people are on leave, the supplier has not replied, the figures do not match yet,
        the budget is still under review, nobody has signed the form, the last attempt took too long,
        the building closes early, the new starters need training first, the deadline has moved,
        the first quote was too high, the instructions are out of date, other work took priority"""
    ),
    "state": listed(
        """on schedule, slightly behind, ahead of plan, waiting for approval, nearly finished,
        under budget, moving slowly, back on track, short of staff, going smoothly"""
    ),
}

BY_TRADE = ("project", "thing", "fault", "job")

# Every trade has the same number of entries for a slot.
TRADES = [
    dict(zip(BY_TRADE, map(listed, lists), strict=True))
    for lists in (
        (
            """billing migration, search upgrade, login redesign, storage cleanup, mobile release,
            email switchover""",
            """build server, test database, payment service, admin dashboard, nightly backup,
            message queue, reporting tool, staging cluster, customer portal, import script""",
            """a slow memory leak, an expired certificate, a burst of timeouts, a missing permission,
            a duplicate record, an outdated setting""",
            """rotate the old logs, rerun the load test, review the open alerts, update the setup guide,
            archive the unused accounts, rehearse the rollback""",
        ),
        (
            """autumn stocktake, racking refit, returns backlog, courier tender, packaging trial,
            depot merger""",
            """loading dock, label printer, pallet wrapper, conveyor belt, floor scale, cold store,
            sorting table, delivery van, barcode scanner, goods lift""",
            """a loose guard rail, a worn bearing, a flat battery, a cracked panel, a faulty switch,
            an intermittent rattle""",
            """recount the top shelves, relabel the outgoing boxes, clear the side aisle,
            book an extra lorry, chase the late deliveries, repaint the floor markings""",
        ),
        (
            """soil survey, water study, calibration round, sample audit, field trial, methods review""",
            """sample freezer, fume hood, bench centrifuge, drying oven, precision balance,
            water purifier, growth chamber, data logger, vacuum pump, spare microscope""",
            """a drifting sensor, a damaged seal, an unstable reading, a blocked filter, a frayed cable,
            an overdue service""",
            """repeat the control run, order fresh reagents, label the new samples,
            check the raw readings, write up the protocol, dispose of the old stock""",
        ),
        (
            """roof repair, office move, lighting refit, heating overhaul, lobby renovation,
            energy survey""",
            """main boiler, service lift, fire door, air handler, entry gate, standby generator,
            water tank, alarm panel, rear staircase, bicycle shelter""",
            """a patch of rust, a small leak, a broken hinge, a missing bolt, a scorched socket,
            an unusual vibration""",
            """test the emergency lights, clear the gutters, measure the top floor,
            replace the worn carpet, read all the meters, move the spare desks""",
        ),
        (
            """annual close, pricing review, payroll changeover, grant application, expenses audit,
            cash forecast""",
            """sales ledger, asset list, supplier statement, tax return, quarterly forecast, payroll file,
            travel account, pension schedule, stock valuation, bank summary""",
            """a rounding error, a double entry, an unexplained gap, a wrong date, a missing receipt,
            an outdated rate""",
            """match the open payments, chase the overdue bills, update the cost model,
            file the signed forms, check the opening balances, brief the auditors""",
        ),
        (
            """spring conference, open day, museum exhibition, awards evening, lecture series,
            trade fair""",
            """main stage, ticket desk, sound system, welcome banner, display cabinet, side entrance,
            lighting rig, catering tent, hall projector, coat rack""",
            """a bent bracket, a torn cover, a missing part, a deep scratch, a wobbly base,
            an exposed wire""",
            """confirm the speakers, print the name badges, revise the seating plan, brief the volunteers,
            send the final invitations, walk the visitor route""",
        ),
        (
            """orchard planting, irrigation scheme, meadow restoration, seed trial, fence renewal,
            woodland survey""",
            """north greenhouse, old tractor, feed store, well pump, tool shed, weather station,
            potting bench, field gate, grain dryer, compost turner""",
            """a split hose, a rotten board, a stuck latch, a patch of mould, a slipping chain,
            an empty fuel line""",
            """prune the young trees, drain the lower field, sow the second bed, sharpen the hand tools,
            mulch the new borders, count the seed trays""",
        ),
        (
            """catalogue reprint, style guide, archive scanning, newsletter relaunch, atlas revision,
            index project""",
            """second chapter, cover proof, picture list, draft foreword, price table, final index,
            sample spread, author contract, reading list, contents page""",
            """a misspelt name, a missing caption, a repeated line, a wrong page number,
            an unclear passage, an outdated figure""",
            """check the quotations, clear the picture rights, collate the corrections,
            approve the paper stock, shorten the introduction, post the review copies""",
        ),
    )
]

OPENERS = (
    "{person} opened the {day} meeting at {place} with an update on the {project}.",
    "The {project} at {place} is {state}, according to {person}.",
    "On {day}, {person} and {other} went over the {project} with {team}.",
    "{person} visited {place} {when} to see how the {project} is coming along.",
    "This is where the {project} stood when {person} spoke to {team} {when}.",
    "{person} took the notes for the {month} review of the {project} at {place}.",
    "A short call about the {project} was held {when}, with {person} and {other} taking part.",
    "{person} reports that the {project} is {state} after {few} {span} of work.",
    "Work on the {project} resumed at {place} on {day}, led by {person}.",
    "{person} briefed {team} on the {project}, which is {state}.",
    "The {paper} for the {project} came back from {person} {when}.",
    "Since {month}, {person} has been running the {project} from {place}.",
)

BODY = (
    "{person} found {fault} in the {thing} {when} and told {other}.",
    "{person} will {job} {soon}, with help from {team}.",
    "We agreed to {job} {soon}, and {person} will check with {team}.",
    "The {thing} at {place} was checked {when}, and {person} saw nothing wrong.",
    "{person} cannot {job} until {day} because {reason}.",
    "It took {person} about {many} minutes to deal with {fault} in the {thing}.",
    "{person} asked whether {team} could {job} {soon}.",
    "The latest {paper} puts the work on the {thing} at {place} at {money} euros.",
    "{person} would rather {job} first, since {reason}.",
    "Nobody at {place} had looked at the {thing} since {month}, so {person} offered to.",
    "{person} sent the {paper} to {team} {when} and expects a reply by {day}.",
    "If {team} agrees, {person} can {job} in {few} {span}.",
    "{person} and {other} disagree about the {thing}, and will talk again on {day}.",
    "The delay at {place} was traced to {fault} in the {thing}, {person} said.",
    "{person} thanked {other} for finding time to {job} {when}.",
    "Ticket {code} covers {fault} in the {thing} and is assigned to {person}.",
    "The {paper} that {person} wrote in {month} is filed under {code}.",
    "About {many} percent of the {project} is done, {person} estimates, though {reason}.",
    "{person} wants a second opinion on the {thing} from {team} {soon}.",
    "There was no time to {job} on {day}, so {person} moved it back by {few} {span}.",
    "{person} has set aside {money} euros in case the {thing} needs more work.",
    "According to {person}, the {paper} should mention the {thing} at {place}.",
    "{person} showed {few} colleagues from {team} how to {job}.",
    "Someone from {team} reported {fault} {when}, and {person} is looking into it.",
    "The plan is to {job} at {place} {soon}, unless {person} objects.",
    "{person} is away for {few} {span}, so questions about the {thing} go to {other}.",
    "After talking to {team}, {person} rewrote the {paper} for the {project}.",
    "{person} doubts that we can {job} {soon}, given that {reason}.",
    "Last {month} the {thing} had {fault}, which {person} remembers well.",
    "{person} suggested asking {place} how they managed to {job} in {few} {span}.",
    "The {paper} still lists {many} open items, and {person} will go through them {soon}.",
    "{person} signed off the {thing} {when}, after {few} rounds of comments.",
    "To save time, {person} will {job} while {other} finishes the {paper}.",
    "The order for {place} went out {when} with the reference {code}.",
    "{person} reminded {team} that the {paper} is due {soon}.",
    "A quote of {money} euros to {job} seemed fair to {person}.",
    "{person} spent most of {day} on the {thing} and says the job is {state}.",
    "Feedback from {place} on the {thing} was mixed, so {person} will collect more {soon}.",
    "{person} kept a copy of the {paper} in case {team} asks about the {thing}.",
    "It is still unclear who will {job} at {place}, because {reason}.",
    "{person} counted {many} messages about the {thing}, most of them from {team}.",
    "Memo {code} explains why {person} decided to {job}.",
    "{person} proposed a trial of {few} {span} before we change the {thing} at {place}.",
    "The good news from {person} is that the {thing} at {place} no longer has {fault}.",
    "{person} will put the {thing} on the agenda for {day} and invite {team}.",
    "Before leaving {place}, {person} asked {other} to {job}.",
    "The {month} {paper} was approved by {person} with {few} small changes.",
    "{person} met {team} {when} to explain why we need to {job}.",
    "Costs at {place} rose by {money} euros in {month}, mainly because of the {thing}.",
    "{person} would like the {paper} kept to {few} pages, with a section on the {thing}.",
    "One lesson from {place}, says {person}, is to {job} well before {month}.",
    "{person} took over the {thing} from {other} {when}.",
    "The parcel that {person} sent to {place} on {day} weighed {many} kilograms.",
    "Unless {team} says otherwise, {person} will leave the {thing} as it is until {month}.",
    "{person} warned that {fault} in the {thing} could cost us {few} {span}.",
    "Everyone agreed with {person} that {place} should {job} {soon}.",
)

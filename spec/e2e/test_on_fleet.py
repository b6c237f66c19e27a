"""The single node's own tests, run again on two nodes and PostgreSQL behind round-robin nginx.

A test is set to None here if it is about one process, its files or its fault points.
"""

import test_decisions
import test_endings
import test_gate
import test_grant_limits
import test_grants
import test_hooks
import test_labels
import test_modes
import test_notices
import test_quotes
import test_replay_api
import test_request_policy
import test_scopes
import test_taint
from support import fleet, question


class OnFleet(fleet.Migrated, fleet.OnFleet):
    pass


class OnPostgres(fleet.Migrated, fleet.OnPostgres):
    pass


class Grants(test_grants.Grants, OnFleet):
    test_the_outbox_gets_finished_tapes_and_retention_removes_old_ones = None


class Limits(test_grant_limits.Limits, OnFleet):
    test_a_real_agent_stops_without_a_storm = None


class Labels(test_labels.Labels, OnFleet):
    test_record_takes_labels_and_an_export_keeps_them = None


class LabelledDecisions(test_labels.Decisions, OnFleet):
    pass


class RequestPolicy(test_request_policy.Probing, OnFleet):
    pass


class Scopes(test_scopes.Scopes, OnFleet):
    pass


class Matching(test_replay_api.Matching, OnFleet):
    test_it_survives_a_kill_halfway = None  # a fleet does not repeat the last answer: see docs/fleet.md
    test_what_cannot_be_replayed_is_refused_with_the_reason = None
    test_whatever_fails_a_strict_replay_never_reaches_the_provider = None


class Forks(test_replay_api.Forks, OnFleet):
    pass


class Hooks(test_hooks.Hooks, OnFleet):
    pass


class Gate(test_gate.Answers, OnFleet):
    test_allowed_calls_pass_unchanged_and_one_denial_drops_them_all = None  # these are about formats
    test_bedrocks_and_ollamas_streams_are_gated = None
    test_what_cannot_be_read_does_not_pass = None
    test_a_tool_policy_denies_in_any_mode_before_anybody_is_asked = None


class Taint(test_taint.Taint, OnFleet):
    pass


class Stops(test_endings.Stops, OnFleet):
    pass


class Withdrawals(test_endings.Withdrawals, OnFleet):
    pass


class Expiry(test_endings.Expiry, OnFleet):
    pass


class Asking(test_decisions.Asking, OnFleet):
    test_a_passport_is_exchanged_cached_and_renewed_on_a_401 = None


class Events(test_decisions.Events, OnFleet):
    pass


class Notices(test_notices.Announcing, OnFleet):
    def test_an_idle_node_follows_and_announces_what_a_dead_one_left(self):
        asker, survivor = self.begin("enforce", TAPEGATE_GOVERNANCE_TIMEOUT="1s").nodes
        decision = asker.api("POST", "/api/decisions", question()).expect(200).json
        self.server = survivor
        self.assertEqual(len(self.all_notices()), 1)
        asker.kill()
        self.tower.settle(decision["approval_id"], "allow")
        self.assertEqual([notice["decision"]["outcome"] for notice in self.notices(2)], ["wait", "allow"])


class BreakGlass(test_modes.BreakGlass, OnFleet):
    pass


class LocalRules(test_modes.LocalRules, OnFleet):
    test_the_audit_log_is_a_chain = None


# Circuits and shadow calls are each node's own, so these run on one node.
class FailingClosed(test_decisions.FailingClosed, OnPostgres):
    pass


class Modes(test_modes.Modes, OnPostgres):
    test_a_change_that_nobody_confirms_lapses_and_is_audited = None


class Quotes(test_quotes.Quotes, OnPostgres):
    test_a_page_of_the_audit_search_reads_only_so_many_long_actions = None

// The parts of the daemon's JSON that the page reads. Editors use this file; it is not served.

type Severity = "info" | "low" | "medium" | "high" | "critical";
type Tone = "good" | "calm" | "warn" | "bad" | "worst" | "none";
type Child = Node | string | false | 0 | null | undefined;

interface Finding {
  message: string;
  address: string | null;
  symbols: string[];
  cpu: number | null;
  label?: string;
  owner?: string;
  expected?: string;
  found?: string;
}

/** Which members an alert has depends on its kind. */
interface Detail {
  description?: string;
  false_positives?: string[];
  reason?: string;
  cause?: string;
  findings?: Finding[];
  finding_count?: number;
  subjects?: string[];
  withheld?: string[];
  caveats?: string[];
}

interface Occurrence {
  node: string;
  kind: string;
  subject: string;
  severity: Severity;
  title: string;
  detail: Detail | null;
  opened_at_ms: number;
  seen_at_ms: number;
}

interface Alert extends Occurrence {
  id: number;
  acknowledged_by: string | null;
  clearing: boolean;
  next_steps: { text: string; command: string | null }[];
}

interface Check {
  subject: string;
  title: string;
  status: string;
  reason: string;
  every_ms: number | null;
  verified_at_ms: number | null;
  runs: number;
  elements: number;
  bytes: number;
  cpus: number;
}

interface AlertCounts {
  open_alerts: number;
  unrecorded_alerts: number;
  worst_alert: Severity | null;
}

interface NodeStatus extends AlertCounts {
  name: string;
  group: string;
  owner: string;
  state: string;
  reason: string;
  kernel: string;
  measured_by: string;
  in_band: boolean;
  by_hypervisor: boolean;
  escalated: boolean;
  heard_at_ms: number | null;
  tally: Record<string, number>;
  checks?: Check[];
  smis: {
    count: number;
    total_ns: number;
    budget_ns: number;
    over_budget: number;
    buckets: number[];
  };
}

interface Status extends AlertCounts {
  daemon: string;
  now_ms: number;
  problems: Record<string, string>;
  unrecorded?: Occurrence[];
  escalations: unknown[];
  states: Record<string, number>;
  nodes: NodeStatus[];
  more_nodes: number;
}

// The JSON that the node sends. Each type is that of the same name in src/admin.

type Maybe<T> = T | null;
export type Described = { gaps?: string[] };
export type TopicPartition = { topic: string; partition: number };

export type Login = { takes_passwords: boolean; takes_tokens: boolean };
export type Session = { node: number; user: Maybe<string>; login: Maybe<Login> };

export type Folder = { path: string; error: Maybe<string>; total_bytes: Maybe<number>; usable_bytes: Maybe<number> };
export type BrokerStatus = {
  id: number;
  is_up: boolean;
  host: Maybe<string>;
  port: Maybe<number>;
  rack: Maybe<string>;
  leaders: number;
  replicas: number;
  size_bytes: Maybe<number>;
  folders: Folder[];
};
export type Voter = { id: number; is_up: boolean; lag: Maybe<number> };
export type ClusterStatus = Described & {
  cluster_id: Maybe<string>;
  is_healthy: boolean;
  problems: string[];
  brokers: BrokerStatus[];
  quorum: Maybe<{ leader: Maybe<number>; epoch: number; voters: Voter[] }>;
  topics: number;
  partitions: number;
  leaderless: TopicPartition[];
  under_replicated: TopicPartition[];
  moving: Maybe<number>;
};

export type ShardTotals = {
  busy_seconds: number;
  watched_seconds: number;
  connections: number;
  requests: number;
  produced_records: number;
  produced_bytes: number;
  fetched_bytes: number;
  produce_latency: { counts: number[] };
  flush_latency: { counts: number[] };
};
export type Load = Described & {
  bucket_bounds_seconds: number[];
  brokers: { id: number; totals: { uptime_seconds: number; shards: ShardTotals[] } }[];
};

export type TopicSummary = {
  name: string;
  is_internal: boolean;
  partitions: number;
  replication_factor: number;
  leaderless: number;
  under_replicated: number;
  size_bytes: Maybe<number>;
};
export type TopicList = Described & { topics: TopicSummary[] };
export type PartitionDescription = {
  partition: number;
  leader: Maybe<number>;
  replicas: number[];
  isr: number[];
  offline: number[];
  start_offset: Maybe<number>;
  end_offset: Maybe<number>;
  size_bytes: Maybe<number>;
};
export type Config = { name: string; value: Maybe<string>; source: string; is_read_only: boolean };
export type TopicDescription = Described & {
  name: string;
  replication_factor: number;
  size_bytes: Maybe<number>;
  partitions: PartitionDescription[];
  configs: Maybe<Config[]>;
  traffic: Maybe<TopicTraffic>;
};

export type Encoding = "utf8" | "base64";
export type RecordView = TopicPartition & {
  offset: number;
  timestamp_ms: number;
  key: Maybe<string>;
  key_encoding: Encoding;
  value: Maybe<string>;
  value_encoding: Encoding;
  value_bytes: number;
  headers: { name: string; value: Maybe<string>; encoding: Encoding }[];
  is_cut?: boolean;
};
export type Page = Described & {
  records: RecordView[];
  scanned: number;
  is_cut_short: boolean;
  resume: Record<string, number>;
};

export type GroupSummary = {
  name: string;
  state: string;
  protocol: string;
  coordinator: number;
  members: Maybe<number>;
  topics: Maybe<string[]>;
  lag: Maybe<number>;
};
export type GroupList = Described & { groups: GroupSummary[] };
export type Member = {
  id: string;
  instance_id: Maybe<string>;
  client_id: string;
  host: string;
  assignment: TopicPartition[];
};
export type GroupPartition = TopicPartition & {
  committed_offset: Maybe<number>;
  end_offset: Maybe<number>;
  lag: Maybe<number>;
  member_id: Maybe<string>;
  lag_ms: Maybe<number>;
  trend: Maybe<string>;
  produced_per_second: Maybe<number>;
  consumed_per_second: Maybe<number>;
  deleted_in_ms: Maybe<number>;
};
export type GroupDescription = Described & {
  name: string;
  state: string;
  protocol: string;
  assignor: string;
  coordinator: Maybe<number>;
  members: Member[];
  lag: Maybe<number>;
  lag_ms: Maybe<number>;
  gates: Maybe<Gate[]>;
  partitions: GroupPartition[];
};
export type Reset = TopicPartition & { committed_offset: Maybe<number>; new_offset: number; end_offset: number };

export type HotKey = {
  key: string;
  key_encoding: Encoding;
  is_cut: boolean;
  partition: number;
  share: number;
  share_of_partition: number;
};
export type TopicTraffic = {
  records_per_second: number;
  bytes_per_second: number;
  shows_keys: boolean;
  partitions: { partition: number; share: number; hot_keys: HotKey[] }[];
};
export type Forecast = {
  partitioner: Maybe<string>;
  moved_share: number;
  moved_keys: (HotKey & { new_partition: number })[];
  shares: { partition: number; share: number; new_share: number }[];
  limiting_key: Maybe<HotKey>;
};
export type GrowthPreview = Described & {
  keeps_order: Maybe<boolean>;
  forecast: Maybe<Forecast>;
  other_forecasts: Forecast[];
};
export type Gate = TopicPartition & {
  parent: number;
  waits_for: "settling" | "commit" | "parent_gate";
  barrier: Maybe<number>;
  committed: Maybe<number>;
};
export type Cause = {
  kind: string;
  member_id: Maybe<string>;
  instance_id: Maybe<string>;
  client_id: Maybe<string>;
  client_host: Maybe<string>;
  stated_reason: Maybe<string>;
};
export type Rebalance = {
  began_ms: number;
  ending: "running" | "finished" | "interrupted";
  duration_ms: Maybe<number>;
  members: Maybe<number>;
  causes: Cause[];
  cause_count: number;
  moves: { topic: string; partitions: number[]; from: Maybe<string>; to: Maybe<string> }[];
  moved_count: Maybe<number>;
};
export type History = Described & { rebalances: Rebalance[] };

# Three nodes on one machine. In this folder: docker compose up --build
#
# Clients on the host use localhost:9092, and other containers penstock-1:19092. No listener has a login, so the ports
# are published to the host alone.
name: penstock

x-node: &node
  build:
    context: ../..
    dockerfile: packaging/docker/Dockerfile
  security_opt:
    - seccomp=../../tuning/seccomp.json
    - no-new-privileges:true
  cap_drop: [ALL]
  read_only: true
  ulimits:
    memlock: 67108864
    nofile: 65536
  stop_grace_period: 1m

x-settings: &settings
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@penstock-1:9093,2@penstock-2:9093,3@penstock-3:9093
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"
  # These let the nodes share a machine.
  KAFKA_PENSTOCK_SHARDS: "1"
  KAFKA_PENSTOCK_PIN_CORES: "false"
  KAFKA_PENSTOCK_MEMORY: 512MiB

services:
  penstock-1:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://penstock-1:19092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9644:9644"]
    volumes: ["data-1:/var/lib/penstock"]
  penstock-2:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,INTERNAL://penstock-2:19092
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9645:9644"]
    volumes: ["data-2:/var/lib/penstock"]
  penstock-3:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9096,INTERNAL://penstock-3:19092
    ports: ["127.0.0.1:9096:9092", "127.0.0.1:9646:9644"]
    volumes: ["data-3:/var/lib/penstock"]

volumes:
  data-1:
  data-2:
  data-3:

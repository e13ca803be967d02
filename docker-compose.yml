# The service, PostgreSQL and an S3-compatible store. docs/deployment.md says what to put in .env first.
name: treadle

services:
  treadle:
    build: .
    # To serve your own agents in place of the built-in assistant:
    # command: treadle serve agents.py --host 0.0.0.0
    # volumes: ["./agents.py:/srv/agents.py:ro"]
    env_file:
      - path: .env
        required: false
    environment:
      TREADLE_DATA_DIR: /data
      TREADLE_DATABASE_URL: postgres://treadle@postgres/treadle
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      TREADLE_S3_BUCKET: treadle
      TREADLE_S3_ENDPOINT_URL: http://s3:8333
      AWS_ACCESS_KEY_ID: treadle
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    depends_on:
      postgres:
        condition: service_healthy
      bucket:
        condition: service_completed_successfully
    # TREADLE_SHUTDOWN_SECONDS, and time to hand runs over and close.
    stop_grace_period: 35s
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: treadle
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=treadle]
      interval: 2s
      retries: 30
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # The master, volume and filer ask for no credentials, so they listen on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false
      -master.volumePreallocate=false -master.volumeSizeLimitMB=256 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: treadle
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 30
    stop_grace_period: 45s
    restart: unless-stopped

  # Creates the bucket unless it is there, and exits.
  bucket:
    build: .
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3", endpoint_url="http://s3:8333")
        if not any(bucket["Name"] == "treadle" for bucket in s3.list_buckets().get("Buckets", [])):
            s3.create_bucket(Bucket="treadle")
    environment:
      AWS_ACCESS_KEY_ID: treadle
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    depends_on:
      s3:
        condition: service_healthy
    healthcheck:
      disable: true

volumes:
  postgres:
  s3:

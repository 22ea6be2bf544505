# One worker with its embedded NATS server. It needs writeproof.yaml and worker.env in this folder.
name: writeproof

services:
  worker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: writeproof
    restart: unless-stopped
    # The variables that writeproof.yaml names.
    env_file: worker.env
    ports:
      - 127.0.0.1:8422:8422
    volumes:
      - ./writeproof.yaml:/etc/writeproof/writeproof.yaml:ro
      # The only memory of what was sent. "docker compose down --volumes" deletes it.
      - data:/data
    # Longer than the longest "timeout" of a target, so that sends in flight are recorded.
    stop_grace_period: 90s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:

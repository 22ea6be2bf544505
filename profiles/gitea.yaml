# Gitea: issues. 
targets:
  gitea:
    base_url: ${GITEA_URL}/api/v1
    headers: {Authorization: "token ${GITEA_TOKEN}"}
    operations:
      create_issue:
        write: {method: POST, path: "/repos/{owner}/{repo}/issues", id: .number}
        read: {path: "/repos/{owner}/{repo}/issues/{id}"}
        compare: {title: .title, body: .body}

# WordPress posts: publish, update, trash. Tested against WordPress 6.1, as an admin and as an author.
#
#   export WORDPRESS_URL=https://blog.example.com     # with permalinks other than "Plain"
#   export WORDPRESS_USER=...
#   export WORDPRESS_PASSWORD=...                     # Users > Profile > Application Passwords
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "publish_post", "body": {"title": "Hello", "content": "Hi.", "status": "draft"}}' |
#     worker submit - --agent writer --target wordpress --wait
#
# Expressions are jq. "&name" labels a piece of YAML, and "*name" repeats it. Safety rests on the
# lines marked GUARANTEE. Remove them if a plugin replaces the site's search, or if its cache ignores
# the query string: the worker then asks a person where it would have sent again.

targets:
  wordpress:
    base_url: ${WORDPRESS_URL}/wp-json/wp/v2
    basic_auth: {user: "${WORDPRESS_USER}", password: "${WORDPRESS_PASSWORD}"}
    timeout: 30s
    retry: {attempts: 20, backoff: 1s, max_backoff: 5m}
    concurrency: 4             # each request takes one of the site's few PHP processes
    # Caching plugins and CDNs often ignore Cache-Control in a request, and would serve an old "not there".
    # So each lookup and read gets this query parameter, with a new value.
    cache_bust: writeproof_fresh

    operations:
      publish_post: &publish_post
        description: Creates a WordPress post, and publishes it unless status says otherwise.
        schema:
          type: object
          required: [title, content]
          # Only fields that are compared below. Not meta: WordPress can refuse a value and publish all the same.
          additionalProperties: false
          properties: &post_properties
            title: {type: string}
            content: {type: string, description: HTML.}
            status: {type: string, enum: [publish, draft, pending, private]}
            excerpt: {type: string}
            slug: {type: string}
            categories: &ids {type: array, items: {type: integer}, description: "Ids, not names. list_categories and list_tags have them."}
            tags: *ids
        # For this long, the same post under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 10m
        # To have a person approve all but drafts:
        # approval: $body.status != "draft"

        # GUARANTEE: this long after a request has timed out, its post is in the lookup or never will be.
        # Tested: a post is found as soon as it is answered, and one that arrives late is found too.
        # No limit is documented, so 5m is an allowance. Keep it above PHP's time limit.
        settles_in: 5m

        write:
          path: /posts
          # A slug is a poor key, since WordPress changes one that is taken. So the post carries
          # $token, a UUID that stands for this one intent, in an HTML comment.
          body: '{status: "publish"} + $body + {content: ($body.content + "\n<!-- writeproof:\($token) -->")}'
          id: .id

        # One request, however many posts there are. "status=any" would miss the trash.
        lookup:
          before_write: false  # before the first send, nothing can hold the token
          path: /posts?context=edit&status=publish,future,draft,pending,private,trash&_fields=id,content.raw
          query: {search: $token}
          matches: .[] | select(.content.raw | contains("<!-- writeproof:\($token) -->"))
          id: .id
          # WordPress may take a wrong password for none, and then refuses to list drafts with 400.
          classify: if $status == 400 and .data.details.status.code == "rest_forbidden_status" then "unauthorized" else null end

        read: &post
          path: /posts/{id}?context=edit     # without it there is only the rendered text
          version: .modified_gmt             # whole seconds: if_match cannot tell two changes within one apart
          url: .link
          # The API's errors are JSON. A page comes from the site itself, or from a proxy.
          absent: $status == 404 and type != "string"
        compare: &fields
          # For users without unfiltered_html, such as authors, WordPress respells a stray &, <, >
          # or quote as an entity, and <br/> as <br />. That is evened out on both sides. What it
          # removes, such as a script, still differs and goes to review. gsub is too slow for a long post.
          title:
            remote: .title.raw
            normalize: &respelled >-
              def swap($old; $new): split($old) | join($new);
              trim | swap("&lt;"; "<") | swap("&gt;"; ">") | swap("&quot;"; "\"") | swap("&#39;"; "'") | swap("&#039;"; "'")
              | swap("&amp;"; "&") | swap(" />"; "/>")
          content: {remote: .content.raw, normalize: *respelled}
          excerpt: {remote: .excerpt.raw, normalize: *respelled}
          status: .status
          slug: .slug
          categories: {normalize: unique}
          tags: {normalize: unique}
        result: &summary '{id, slug, status, link}'

      update_post: &update_post
        description: Changes the given fields of the WordPress post params.id.
        params: &id {id: The post's id.}
        schema: {type: object, minProperties: 1, additionalProperties: false, properties: *post_properties}
        kind: update
        # Tasks with the same value run one at a time, in the order of their intents.
        resource_key: &post_key '"post:\($params.id)"'
        ordered: true
        settles_in: 5m         # GUARANTEE, as for publish_post
        # Not "conditional": WordPress ignores If-Match, so the worker checks if_match by reading first.
        write:
          method: POST
          path: /posts/{id}
        read: *post
        compare: *fields
        result: *summary

      trash_post:
        description: Moves the WordPress post params.id to the trash, from where it can be restored.
        params: *id
        schema: {type: ["null", object], description: Leave it out.}
        kind: delete
        resource_key: *post_key
        ordered: true
        settles_in: 5m         # GUARANTEE, as for publish_post
        write:
          path: /posts/{id}
        read:
          <<: *post
          # A trashed post still reads as 200. A 404 without this code is not about the post.
          absent: .status == "trash" or .code == "rest_post_invalid_id"

      # What SDKs send, through the proxy. Each inherits what it does not set, such as an approval that you add above.
      create_post:
        <<: *publish_post
        description: As publish_post, but as in WordPress's own API the post is a draft unless status says otherwise.
        require: all($body.title, $body.content, $body.excerpt; . == null or type == "string")
        proxy: true            # the body is in WordPress's own format
        write:
          path: /posts
          body: '$body + {content: (($body.content // "") + "\n<!-- writeproof:\($token) -->")}'
          id: .id

      put_post:
        <<: *update_post
        description: The same as update_post, sent as a PUT.
        write:
          method: PUT
          path: /posts/{id}

    # Reads that agents may ask for, so that they need no password of their own.
    queries:
      get_post:
        description: Reads a WordPress post, and the version to pass as if_match.
        params: *id
        path: /posts/{id}?context=edit
        version: .modified_gmt
        result: '{id, slug, status, link, title: .title.raw, content: .content.raw, excerpt: .excerpt.raw, categories, tags}'
      list_posts:
        description: Lists WordPress posts, drafts included, newest first, 50 to a page.
        params: &search
          search: Only those that contain this text.
          page: From 1, which is the default.
        path: /posts?context=edit&status=any&per_page=50&_fields=id,slug,status,title.raw{&search,page}
        result: 'map({id, slug, status, title: .title.raw})'
      list_categories:
        description: Lists WordPress categories with their ids, 100 to a page.
        params: *search
        path: /categories?per_page=100&_fields=id,name{&search,page}
      list_tags:
        description: Lists WordPress tags with their ids, 100 to a page.
        params: *search
        path: /tags?per_page=100&_fields=id,name{&search,page}

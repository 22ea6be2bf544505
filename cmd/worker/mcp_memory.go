package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/limit"
)

// reservingMemory makes a large call wait while too many others are in hand. A host may make any number at once.
func reservingMemory(next mcp.MethodHandler) mcp.MethodHandler {
	memory := limit.NewMemory(0)
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, ok := request.(*mcp.CallToolRequest)
		if !ok || call.Params == nil {
			return next(ctx, method, request)
		}
		reserving, account := memory.Open(ctx, "host")
		defer account.Close()
		if err := limit.Reserve(reserving, call.Params.Arguments); err != nil {
			return nil, err
		}
		return next(ctx, method, request)
	}
}
